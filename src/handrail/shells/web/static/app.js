import { Conversation } from "./conversation.js";
import { guardInput } from "./lib/input.js";
import { settings, tr } from "./lib/language.js";
import { post, Refusal, UNREACHABLE, useLive } from "./lib/server.js";
import { Button, html, render, useEffect, useState } from "./lib/ui.js";
import { List, startConversation } from "./list.js";

/** The conversation that the address names. With none, it starts one. */
function useConversationId() {
  const [id, setId] = useState(location.hash.slice(1));
  useEffect(() => addEventListener("hashchange", () => setId(location.hash.slice(1))), []);
  useEffect(() => {
    if (!id) post("conversations").then((made) => location.replace(`#${made}`));
  }, [id]);
  return id;
}

/** Why the last action failed. The next click or message clears it. */
function useFailure() {
  const [failure, setFailure] = useState("");
  useEffect(() => {
    addEventListener("unhandledrejection", (event) => {
      if (event.reason instanceof Refusal) event.preventDefault(); // it is no fault of the page's
      setFailure(event.reason.message);
    });
    addEventListener("click", (event) => event.detail < 2 && setFailure(""), true);
    addEventListener("keydown", (event) => event.key === "Enter" && setFailure(""), true);
  }, []);
  return failure;
}

function pageTitle({ id, conversations, state }) {
  const title = conversations.find((each) => each.id === id)?.title || settings.workspace;
  const isWaiting = state?.question || conversations.some((each) => each.standing === "waiting");
  return `${isWaiting ? `● ${tr("Waiting for you")} · ` : ""}${title} · handrail`;
}

function App() {
  const id = useConversationId();
  const live = useLive(id);
  const failure = useFailure();
  const [isListOpen, setListOpen] = useState(false);
  const problem = failure || (live.isOffline && UNREACHABLE);
  document.title = pageTitle(live); // not in an effect, which a hidden tab may put off

  let content = null;
  if (live.gone) {
    content = html`
      <main class="gone">
        <p>${live.gone}</p>
        <${Button} class="primary" onClick=${() => startConversation()}>${tr("Start a new conversation")}<//>
      </main>
    `;
  } else if (live.state) {
    content = html`<${Conversation} key=${id} live=${live} openList=${() => setListOpen(true)} />`;
  }
  return html`
    <${List} current=${id} conversations=${live.conversations} isOpen=${isListOpen} close=${() => setListOpen(false)} />
    ${content} ${problem && html`<p class="problem" role="alert">${problem}</p>`}
  `;
}

document.documentElement.lang = settings.language;
guardInput();
render(html`<${App} />`, document.body);
