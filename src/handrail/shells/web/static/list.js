import { isEnter, onEscape } from "./lib/input.js";
import { settings, tr } from "./lib/language.js";
import { post } from "./lib/server.js";
import { Button, html, useAutofocus, useLayoutEffect, useRef, useState } from "./lib/ui.js";

export const STANDINGS = {
  working: tr("Working"),
  waiting: tr("Waiting for you"),
  done: tr("Done"),
  failed: tr("Failed"),
  limit: tr("Stopped at a limit"),
  checks_failed: tr("Checks failed"),
  unproven: tr("Unproven"),
  interrupted: tr("Interrupted"),
};

export async function startConversation(worktree = "") {
  location.hash = await post("conversations", { worktree });
}

export function List({ current, conversations, isOpen, close }) {
  const [isNaming, setNaming] = useState(false);
  const drawer = useRef();
  useLayoutEffect(() => {
    if (isOpen) drawer.current.focus();
  }, [isOpen]);

  async function start(worktree) {
    await startConversation(worktree);
    setNaming(false);
    close();
  }

  return html`
    <nav
      class=${isOpen ? "open" : ""}
      aria-label=${tr("Conversations")}
      tabindex="-1"
      ref=${drawer}
      onKeyDown=${onEscape(close)}
    >
      <h1>handrail <small>${settings.workspace}</small></h1>
      <div class="row starting">
        <${Button} icon="plus" class="grow" onClick=${() => start()}>${tr("New conversation")}<//>
        <${Button} icon="branch" label=${tr("Start in a worktree")} onClick=${() => setNaming(!isNaming)} />
      </div>
      ${isNaming && html`<${WorktreeForm} start=${start} close=${() => setNaming(false)} />`}
      <ul>
        ${conversations.map((each) => html`<${Entry} key=${each.id} ...${each} current=${current} close=${close} />`)}
      </ul>
    </nav>
    ${isOpen && html`<div class="backdrop" onClick=${close} />`}
  `;
}

function Entry({ id, title, standing, worktree, current, close }) {
  return html`
    <li>
      <a href="#${id}" title=${title} aria-current=${id === current} onClick=${close}>
        <span class="title">${title || id}</span>
        <span class="standing ${standing}">${STANDINGS[standing]}</span>
        ${worktree && html`<span class="tag">${worktree}</span>`}
      </a>
    </li>
  `;
}

function WorktreeForm({ start, close }) {
  const [name, setName] = useState("");
  return html`
    <div class="worktree-form" onKeyDown=${onEscape(close)}>
      <p class="note">${tr("A worktree is a copy of the project, so this conversation disturbs no other.")}</p>
      <div class="row">
        <input
          class="grow"
          ref=${useAutofocus()}
          aria-label=${tr("Worktree name")}
          placeholder=${tr("Worktree name")}
          onInput=${(event) => setName(event.target.value.trim())}
          onKeyDown=${(event) => isEnter(event) && event.target.nextElementSibling.click()}
        />
        <${Button} class="primary" disabled=${!name} onClick=${() => start(name)}>${tr("Start")}<//>
      </div>
    </div>
  `;
}
