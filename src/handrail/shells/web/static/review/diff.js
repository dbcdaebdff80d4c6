// A diff comes in parts of a few hundred rows. Each is fetched when it is about to be seen.
import { tr } from "../lib/language.js";
import { useSeen } from "../lib/scrolling.js";
import { useFetched } from "../lib/server.js";
import { html, Markup, useEffect } from "../lib/ui.js";

export const ROW_PIXELS = 20;

/** The diff at `path`, which ends in a query. */
export function Diff({ path, onShown }) {
  const { data, error } = useFetched(path);
  useEffect(() => {
    if (data) onShown?.();
  }, [data]);
  return data ? html`<${Parts} path=${path} first=${data} />` : html`<p class="note">${error}</p>`;
}

/** `extras` may hold `split`, and the functions `hunkTools(number)`, `comment(line, code)` and `below(line)`. */
export function Parts({ path, first, extras = {} }) {
  return html`
    <div class="diff ${extras.split ? "split" : ""}">
      <${Rows} rows=${first.rows} extras=${extras} />
      ${first.parts
        .slice(1)
        .map((size, index) => html`<${LaterPart} path="${path}&part=${index + 1}" size=${size} extras=${extras} />`)}
    </div>
  `;
}

function LaterPart({ path, size, extras }) {
  const [ref, isSeen] = useSeen();
  const { data, error } = useFetched(isSeen && path);
  return html`
    <div ref=${ref} style=${{ height: data ? "auto" : `${size * ROW_PIXELS}px` }}>
      ${data ? html`<${Rows} rows=${data.rows} extras=${extras} />` : error}
    </div>
  `;
}

const isLine = ({ kind }) => kind === "same" || kind === "added" || kind === "removed";

function Rows({ rows, extras }) {
  const lines = rows.map(([kind, before, after, source]) => ({ kind, before, after, source }));
  const drawn = extras.split ? sideBySide(lines) : lines.map((line) => [line]);
  return drawn.map((cells) => {
    const shown = [...new Set(cells)].filter(Boolean);
    if (!isLine(shown[0])) return html`<${Heading} line=${shown[0]} extras=${extras} />`;
    return html`
      <div class="diff-row">${cells.map((line, side) => cell(line, extras.split ? side : null, extras))}</div>
      ${shown.map((line) => extras.below?.(line))}
    `;
  });
}

function Heading({ line, extras }) {
  return html`
    <div class="row heading ${line.kind}">
      <${Markup} tag="span" class="grow" source=${line.source} />
      ${line.kind === "hunk" && extras.hunkTools?.(line.before)}
    </div>
  `;
}

/** A line with the number of one `side`, or with both. */
function cell(line, side, extras) {
  if (!line) return html`<div class="cell blank" />`;
  const both = [line.before, line.after];
  const numbers = (side === null ? both : [both[side]]).map((number) => html`<span>${number}</span>`);
  const comment = (event) => extras.comment(line, event.currentTarget.nextElementSibling.textContent);
  const label =
    line.kind === "removed"
      ? tr("Comment on removed line {number}", { number: line.before })
      : tr("Comment on line {number}", { number: line.after });
  return html`
    <div class="cell ${line.kind}" data-line=${both.join()}>
      ${extras.comment
        ? html`<button class="numbers" title=${label} aria-label=${label} onClick=${comment}>${numbers}</button>`
        : html`<span class="numbers">${numbers}</span>`}
      <${Markup} tag="code" source=${line.source} />
    </div>
  `;
}

/** Rows of [old, new], in which each added line faces the first removed one that is still alone. */
function sideBySide(lines) {
  const rows = [];
  let alone = [];
  for (const line of lines) {
    if (line.kind === "removed") {
      rows.push([line, null]);
      alone.push(rows.at(-1));
    } else if (line.kind === "added" && alone.length) {
      alone.shift()[1] = line;
    } else {
      rows.push([line.kind === "added" ? null : line, line]);
      alone = [];
    }
  }
  return rows;
}
