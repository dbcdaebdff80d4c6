// A reporter for `node --test`: one JSON line a test.
module.exports = async function* (events) {
  const titles = [];
  let previous = 0;
  for await (const { type, data } of events) {
    if (type === "test:start") titles.splice(data.nesting, Infinity, data.name);
    if (type !== "test:pass" && type !== "test:fail") continue;
    const error = data.details?.error;
    const isGroup = data.details?.type === "suite" || previous > data.nesting;
    previous = data.nesting;
    if (isGroup && (!error || error.failureType === "subtestsFailed")) continue;
    let outcome = error ? "failed" : "passed";
    if (data.skip || data.todo) outcome = "skipped";
    const row = { titles: titles.slice(0, data.nesting + 1), outcome, file: data.file, line: data.line };
    yield `${JSON.stringify({ ...row, stack: String(error?.cause?.stack ?? "") })}\n`;
  }
};
