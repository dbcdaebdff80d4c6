import { tr } from "../lib/language.js";
import { html, memo, useState } from "../lib/ui.js";

const FILTERED_FROM = 10;

export const Tree = memo(({ files, current, goTo }) => {
  const [query, setQuery] = useState("");
  const wanted = files.filter((file) => file.path.toLowerCase().includes(query.toLowerCase()));
  const entries = wanted.map((file) => ({ file, names: file.path.match(/\/?[^/]+\/?/g) }));
  return html`
    <div class="tree" role="navigation" aria-label=${tr("Files")}>
      ${files.length >= FILTERED_FROM &&
      html`
        <input
          aria-label=${tr("Filter files")}
          placeholder=${tr("Filter files")}
          onInput=${(event) => setQuery(event.target.value)}
        />
      `}
      <${Level} entries=${entries} current=${current} goTo=${goTo} />
    </div>
  `;
});

/** Each entry has the `names` that are left of its path. */
function Level({ entries, ...props }) {
  return [...Map.groupBy(entries, ({ names }) => names[0])].map(([name, inside]) => {
    const within = inside.filter(({ names }) => names.length > 1);
    if (within.length) return html`<${Folder} key=${name} entries=${within} ...${props} />`;
    const { path, kind } = inside[0].file;
    const go = () => props.goTo(path);
    return html`
      <button key=${name} class="kind ${kind}" title=${path} aria-current=${path === props.current} onClick=${go}>
        ${name}
      </button>
    `;
  });
}

/** A folder that holds only one folder shares a row with it. */
function Folder({ entries, ...props }) {
  const first = entries[0].names;
  let depth = 1;
  while (entries.every(({ names }) => names.length > depth + 1 && names[depth] === first[depth])) depth += 1;
  const inside = entries.map(({ file, names }) => ({ file, names: names.slice(depth) }));
  return html`
    <details open>
      <summary>${first.slice(0, depth).join("")}</summary>
      <${Level} entries=${inside} ...${props} />
    </details>
  `;
}
