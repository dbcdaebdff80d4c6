// A receipt's facts never change. Its buttons come from the turns as they stand now, and each names its turn.
import { isEnter, onEscape } from "../lib/input.js";
import { tr, tr_n } from "../lib/language.js";
import { Button, html, Lines, useAutofocus, useChat, useState } from "../lib/ui.js";
import { STANDINGS } from "../list.js";
import { Counts } from "../review/file.js";
import { UndoButtons } from "../review/undo.js";
import { Check } from "./check.js";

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
      ${item.checks.map((lines, number) => html`<${Check} lines=${lines} path="${path}/checks/${number}" />`)}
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
  const [isChoosing, setChoosing] = useState(false);
  const canChoose = !state.has_check && turns[0]?.id === item.turn;
  return html`
    <div class="row unchecked">
      <span class="warning">${tr("Not checked.")}</span>
      ${canChoose &&
      !isChoosing &&
      html`<${Button} class="small" onClick=${() => setChoosing(true)}>${tr("Choose a check")}<//>`}
      ${canChoose &&
      isChoosing &&
      html`<${CheckField} given=${item.suggested_check} close=${() => setChoosing(false)} />`}
    </div>
  `;
}

function CheckField({ given, close }) {
  const { say } = useChat();
  const [command, setCommand] = useState(given);
  const choose = () => command.trim() && say(`/check ${command}`).then(close);
  return html`
    <input
      class="grow"
      ref=${useAutofocus()}
      aria-label=${tr("Command to run after each change")}
      placeholder=${tr("Command to run after each change")}
      value=${command}
      onInput=${(event) => setCommand(event.target.value)}
      onKeyDown=${(event) => (isEnter(event) ? choose() : onEscape(close)(event))}
    />
    <${Button} class="small" onClick=${choose}>${tr("Use it")}<//>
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
