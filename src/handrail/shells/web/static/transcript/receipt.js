// A receipt's facts never change. Its buttons come from the turns as they stand now, and each names its turn.
import { tr, tr_n } from "../lib/language.js";
import { Button, html, Lines, useChat } from "../lib/ui.js";
import { STANDINGS } from "../list.js";
import { Counts } from "../review/file.js";
import { UndoButtons } from "../review/undo.js";
import { Checks } from "./check.js";
import { Offer } from "./offers.js";

export function Receipt({ item, path }) {
  const { turns, setPane } = useChat();
  const turn = turns.find((each) => each.id === item.turn);
  const review = (file) => setPane({ name: "review", turn: item.turn, file });
  const isPlain = item.status === "done" && !(item.count || item.checks.length || item.lines.length);
  if (isPlain) return html`<p class="receipt note">${item.spent}</p>`;

  const unlisted = item.count - item.changes.length;
  return html`
    <section class="receipt card" tabindex="-1">
      <div class="row">
        <b class="standing ${item.status}">${STANDINGS[item.status]}</b>
        ${turn?.undone && html`<span class="tag">${tr("Undone")}</span>`}
        <span class="grow" />
        ${turn && html`<${Button} class="small" onClick=${() => review()}>${tr("Review")}<//>`}
        ${turn && html`<${UndoButtons} turn=${turn} />`}
      </div>
      ${item.changes.map((change) => html`<${Change} change=${change} open=${turn && (() => review(change.path))} />`)}
      ${unlisted > 0 && html`<p class="note">${tr_n("and {n} more file", "and {n} more files", unlisted)}</p>`}
      <${Lines} lines=${item.lines} />
      <${Checks} item=${item} path=${path} />
      ${item.count > 0 && !item.checks.length && html`<${Unchecked} item=${item} />`}
      ${item.spent && html`<p class="note">${item.spent}</p>`}
    </section>
  `;
}

export function Change({ change, open }) {
  const name = open ? html`<button class="link" onClick=${open}>${change.path}</button>` : change.path;
  return html`
    <div class="row change">
      <code class="kind ${change.kind}">${name}</code>
      <${Counts} file=${change} />
    </div>
  `;
}

function Unchecked({ item }) {
  const { turns, state } = useChat();
  const canChoose = !state.has_check && turns[0]?.id === item.turn;
  const choosing = { text: "/check", example: tr("Command to run after each change"), given: item.suggested_check };
  return html`
    <div class="row unchecked">
      <span class="warning">${tr("Not checked.")}</span>
      ${canChoose && html`<${Offer} label=${tr("Choose a check")} ...${choosing} />`}
    </div>
  `;
}

/** An undo, a redo, or a part that was taken back. */
export function Moved({ item }) {
  const turn = useChat().turns.find((each) => each.id === item.turn);
  const isAsLeft = turn && turn.undone === (item.direction === "undo");
  const hasOffer = isAsLeft && (turn.is_partial || !item.direction);
  return html`
    <div class="row moved" tabindex="-1">
      <div class="grow"><${Lines} lines=${item.lines} /></div>
      ${hasOffer && html`<${UndoButtons} turn=${turn} />`}
    </div>
  `;
}
