import { useKeptText } from "../lib/drafts.js";
import { isEnter, isUsingKeyboard, onEscape } from "../lib/input.js";
import { tr } from "../lib/language.js";
import { Button, html, useAutofocus, useChat, useEffect, useState } from "../lib/ui.js";
import { Diff } from "../review/diff.js";

// A click this soon after a card appears was meant for what stood there before.
const UNREAD_MILLISECONDS = 500;

let wasAnsweredByKeyboard = false;

export function Question({ question }) {
  const { base, act } = useChat();
  const [isRead, setRead] = useState(false);
  const [advice, setAdvice] = useKeptText(`advice ${base} ${question.id}`);
  const [edited, setEdited] = useKeptText(`plan ${base} ${question.id}`);
  const isAdvising = advice !== null;
  const [isShown, setShown] = useState(question.kind !== "diff");
  const card = useAutofocus(wasAnsweredByKeyboard && !document.getElementById("message")?.value);
  const isPlan = question.kind === "plan";

  useEffect(() => {
    if (!isShown) return;
    const timer = setTimeout(() => setRead(true), UNREAD_MILLISECONDS);
    return () => clearTimeout(timer);
  }, [isShown]);

  function answer(fields) {
    wasAnsweredByKeyboard = isUsingKeyboard();
    return act("answer", { question: question.id, answer: fields });
  }

  function allowing(label, fields, kind) {
    const allow = () => answer({ allowed: true, ...fields });
    return html`<${Button} class=${kind} disabled=${!isRead} onClick=${allow}>${label}<//>`;
  }

  let detail = question.detail && html`<pre>${question.detail}</pre>`;
  if (question.kind === "diff") {
    detail = html`<${Diff} path="${base}/questions/${question.id}/diff?" onShown=${() => setShown(true)} />`;
  } else if (isPlan) {
    detail = edited !== null && html`<${PlanField} text=${edited} change=${setEdited} />`;
  }

  return html`
    <section class="card question" aria-label=${tr("Approval")} aria-live="assertive" tabindex="-1" ref=${card}>
      <h2>${question.title}</h2>
      ${detail && html`<div class="boxed scrolls" tabindex="0">${detail}</div>`}
      ${question.reason && html`<p class="note">${tr("Why: {reason}", question)}</p>`}
      ${question.always && html`<p class="note">${tr("Always allows {rule}", { rule: question.always })}</p>`}
      <div class="row">
        ${allowing(tr("Yes"), edited === null ? {} : { edited }, "primary")}
        ${question.always && allowing(tr("Always"), { always: true })}
        ${question.everywhere && allowing(tr("In all projects"), { always: true, everywhere: true })}
        ${isPlan &&
        edited === null &&
        html`<${Button} onClick=${() => setEdited(question.detail)}>${tr("Edit the plan")}<//>`}
        <${Button} onClick=${() => answer({ allowed: false })}>${tr("No")}<//>
        <${Button} class="quiet" aria-expanded=${isAdvising} onClick=${() => setAdvice(isAdvising ? null : "")}>
          ${tr("No, with advice")}
        <//>
      </div>
      ${isAdvising &&
      html`<${AdviceField} text=${advice} change=${setAdvice} send=${() => answer({ allowed: false, advice })} />`}
    </section>
  `;
}

function AdviceField({ text, change, send }) {
  return html`
    <div class="row" onKeyDown=${onEscape(() => change(null))}>
      <input
        class="grow"
        ref=${useAutofocus()}
        aria-label=${tr("What to do instead")}
        placeholder=${tr("What to do instead")}
        value=${text}
        onInput=${(event) => change(event.target.value)}
        onKeyDown=${(event) => isEnter(event) && event.target.nextElementSibling.click()}
      />
      <${Button} onClick=${send}>${tr("Send advice")}<//>
    </div>
  `;
}

function PlanField({ text, change }) {
  return html`
    <textarea
      rows="10"
      ref=${useAutofocus()}
      aria-label=${tr("Plan")}
      value=${text}
      onInput=${(event) => change(event.target.value)}
      onKeyDown=${onEscape(() => document.querySelector(".question").focus())}
    />
  `;
}
