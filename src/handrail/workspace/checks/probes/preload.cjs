// Loaded by every Node that a check starts. It asks Jest and Vitest for their JSON report, beside their usual output.
const folder = process.env.HANDRAIL_REPORTS;
const [, script = "", ...words] = process.argv;
const report = `${folder}/${process.pid}-${Date.now()}.jest`;
const has = (pattern) => words.some((word) => pattern.test(word));

function add(...options) {
  const end = process.argv.indexOf("--", 2);
  process.argv.splice(end < 0 ? process.argv.length : end, 0, ...options);
  try {
    require("fs").writeFileSync(`${folder}/started`, "");
  } catch {} // the runner will say so itself
  delete process.env.HANDRAIL_REPORTS; // a test may run tests of its own
}

if (folder && /\/(jest(\.js)?|react-scripts\/scripts\/test(\.js)?)$/.test(script)) {
  if (!has(/^--(json|outputFile)/)) add("--json", `--outputFile=${report}`, "--testLocationInResults");
} else if (folder && /\/vitest(\.mjs)?$/.test(script) && !has(/^(bench|list|init|--outputFile(=|$|\.json))/)) {
  const usual = has(/^--reporter/) ? [] : ["--reporter=default"];
  add(...usual, "--reporter=json", `--outputFile.json=${report}`);
}
