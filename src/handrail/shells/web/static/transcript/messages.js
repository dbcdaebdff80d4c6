import { onEscape } from "../lib/input.js";
import { tr } from "../lib/language.js";
import { Button, Fold, html, Markup, useAutofocus, useChat, useState } from "../lib/ui.js";

export function Pictures({ pictures }) {
  return pictures.map((source) => html`<img src=${source} alt=${tr("Attached picture")} />`);
}

export function Said({ item }) {
  const { state, say } = useChat();
  const [isRewinding, setRewinding] = useState(false);
  return html`
    <div class="said" tabindex="-1">
      <div class="bubble"><${Markup} source=${item.html} /><${Pictures} pictures=${item.pictures} /></div>
      <div class="row actions">
        <${Button} class="quiet small" icon="undo" disabled=${state.busy} onClick=${() => setRewinding(!isRewinding)}>
          ${tr("Rewind")}
        <//>
        <${Button}
          class="quiet small"
          icon="branch"
          disabled=${state.busy}
          title=${tr("Go on from before this message in a new conversation. The files stay as they are.")}
          onClick=${() => say(`/fork --before ${item.turn}`)}
        >
          ${tr("Fork")}
        <//>
      </div>
      ${isRewinding && !state.busy && html`<${Rewinding} turn=${item.turn} close=${() => setRewinding(false)} />`}
    </div>
  `;
}

function Rewinding({ turn, close }) {
  const { say } = useChat();

  async function rewind(flag) {
    await say(`/rewind ${turn} ${flag}`);
    close();
  }

  return html`
    <div class="card rewinding" tabindex="-1" ref=${useAutofocus()} onKeyDown=${onEscape(close)}>
      <p class="note">${tr("Take back this turn and all after it:")}</p>
      <div class="row">
        <${Button} class="small primary" onClick=${() => rewind("")}>${tr("Words and files")}<//>
        <${Button} class="small" onClick=${() => rewind("--chat")}>${tr("Only the words")}<//>
        <${Button} class="small" onClick=${() => rewind("--files")}>${tr("Only the files")}<//>
        <${Button} class="small quiet" onClick=${close}>${tr("Cancel")}<//>
      </div>
    </div>
  `;
}

export function Reply({ item }) {
  return html`
    ${item.reasoning &&
    html`<${Fold} class="step thought" summary=${tr("Reasoning")}><div class="reasoning">${item.reasoning}</div><//>`}
    ${item.html && html`<${Markup} class="answer" source=${item.html} />`}
  `;
}
