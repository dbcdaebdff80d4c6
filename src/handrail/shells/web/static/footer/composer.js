import { isEnter } from "../lib/input.js";
import { settings, tr, tr_n } from "../lib/language.js";
import { Button, html, useAutofocus, useChat, useLayoutEffect } from "../lib/ui.js";
import { Completions, useCompletion } from "./completion.js";
import { AttachButton, AttachedPictures } from "./pictures.js";

const ATTEMPTS = [1, 2, 3, 4];

export function Composer({ draft }) {
  const { state, act, changeDraft, sendDraft } = useChat();
  const box = useAutofocus(matchMedia("(hover: hover)").matches && !state.question);
  const setText = (text) => changeDraft(() => ({ text }));
  const completion = useCompletion(box, draft.text, setText);
  const isCompleting = completion.options.length > 0;
  const comments = draft.comments.filter((comment) => comment.text.trim()).length;

  useLayoutEffect(() => {
    box.current.style.height = "auto";
    box.current.style.height = `${box.current.scrollHeight}px`;
  }, [draft.text]);

  function onKeyDown(event) {
    if (completion.takesKey(event)) {
      event.preventDefault();
      event.stopPropagation();
    } else if (isEnter(event)) {
      event.preventDefault();
      sendDraft();
    }
  }

  return html`
    <div class="card composer">
      ${isCompleting && html`<${Completions} ...${completion} />`}
      <div class="row attached">
        <${AttachedPictures} pictures=${draft.pictures} />
        ${comments > 0 && html`<${CommentCount} count=${comments} />`}
      </div>
      <textarea
        id="message"
        ref=${box}
        rows="2"
        aria-label=${tr("Message")}
        aria-activedescendant=${isCompleting ? `completion-${completion.index}` : null}
        placeholder=${tr("Give a task. / for commands, @ for files")}
        value=${draft.text}
        onInput=${(event) => setText(event.target.value)}
        onKeyDown=${onKeyDown}
        onBlur=${completion.close}
      />
      <div class="row">
        <${AttachButton} />
        <${Choices} />
        <span class="grow" />
        ${state.busy && html`<${Button} onClick=${() => act("stop")}>${tr("Stop")}<//>`}
        <${Button} class="primary" onClick=${sendDraft}>${tr("Send")}<//>
      </div>
    </div>
  `;
}

function CommentCount({ count }) {
  const { changeDraft } = useChat();
  const discard = () => changeDraft(() => ({ comments: [] }));
  return html`
    <span class="tag">${tr_n("{n} comment goes with this message", "{n} comments go with this message", count)}</span>
    <${Button} class="quiet small" onClick=${discard}>${tr("Discard")}<//>
  `;
}

function Choices() {
  const { state, act, say } = useChat();
  const mode = state.planning ? "plan" : state.mode;

  /** The list shows what is in force, so it changes only when the server says so. */
  const choosing = (current, choose) => (event) => {
    const chosen = event.target.value;
    event.target.value = current;
    return choose(chosen);
  };

  return html`
    <select aria-label=${tr("Mode")} value=${mode} onChange=${choosing(mode, (name) => act("mode", name))}>
      ${Object.entries(settings.modes).map(([name, about]) => html`<option title=${about}>${name}</option>`)}
    </select>
    <select
      aria-label=${tr("Attempts")}
      value=${state.attempts}
      onChange=${choosing(state.attempts, (count) => say(`/attempts ${count}`))}
    >
      ${[...new Set([...ATTEMPTS, state.attempts])].map(
        (count) => html`<option value=${count}>${tr_n("{n} attempt", "{n} attempts", count)}</option>`,
      )}
    </select>
  `;
}
