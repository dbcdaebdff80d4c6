import { tr } from "../lib/language.js";
import { Button, Fold, html, Lines, Markup, useChat, useState } from "../lib/ui.js";
import { Diff } from "../review/diff.js";
import { Check } from "./check.js";
import { Change } from "./receipt.js";

/** One turn's attempts, side by side. */
export function Attempts({ item, path }) {
  const { base, state } = useChat();
  const [shown, show] = useState(0);
  const isLatest = item.is_over && state.last_turn === item.turn;
  return html`
    <div class="attempts">
      ${item.attempts.map((attempt) => {
        const isShown = shown === attempt.number;
        const toggle = () => show(isShown ? 0 : attempt.number);
        return html`<${Attempt} key=${attempt.number} ...${{ attempt, path, isLatest, isShown, toggle }} />`;
      })}
    </div>
    ${isLatest &&
    shown > 0 &&
    html`<div class="boxed scrolls"><${Diff} path="${base}/attempts/${shown}/diff?" /></div>`}
    <div class="remarks"><${Lines} lines=${item.lines} /></div>
  `;
}

function Attempt({ attempt, path, isLatest, isShown, toggle }) {
  const { state, say } = useChat();
  const { number } = attempt;
  const canApply = isLatest && !attempt.is_applied && (attempt.changes.length > 0 || attempt.answer);
  return html`
    <section class="card attempt ${attempt.is_applied ? "applied" : ""}">
      <div class="row">
        <b class="grow">${tr("Attempt {number}", { number })}</b>
        ${attempt.is_applied && html`<span class="tag">${tr("Applied")}</span>`}
        ${isLatest &&
        attempt.changes.length > 0 &&
        html`<${Button} class="small" aria-expanded=${isShown} onClick=${toggle}>${tr("Diff")}<//>`}
        ${canApply &&
        html`
          <${Button} class="small" disabled=${state.busy} onClick=${() => say(`/attempts apply ${number}`)}>
            ${tr("Apply")}
          <//>
        `}
      </div>
      <${Lines} lines=${attempt.lines} />
      ${attempt.changes.map((change) => html`<${Change} change=${change} />`)}
      ${attempt.checks.map(([index, lines]) => html`<${Check} lines=${lines} path="${path}/checks/${index}" />`)}
      ${attempt.answer &&
      html`<${Fold} class="check" summary=${tr("Answer")}><${Markup} class="answer" source=${attempt.answer} /><//>`}
      <p class="note">${attempt.about}</p>
    </section>
  `;
}
