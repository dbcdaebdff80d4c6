import { Composer } from "./footer/composer.js";
import { Menu } from "./footer/menu.js";
import { Question } from "./footer/question.js";
import { Header } from "./header.js";
import { Jobs } from "./jobs.js";
import { EMPTY_DRAFT, joined, useDraft } from "./lib/drafts.js";
import { focusMessage, isEscape } from "./lib/input.js";
import { tr } from "./lib/language.js";
import { useFollow } from "./lib/scrolling.js";
import { post, Refusal, useFetched } from "./lib/server.js";
import { Button, Chat, html, useEffect, useLayoutEffect, useMemo, useRef, useState } from "./lib/ui.js";
import { Review } from "./review/review.js";
import { Transcript } from "./transcript/transcript.js";

const DOUBLE_ESCAPE_MILLISECONDS = 1000;
const NO_TURNS = [];
const paneCoversTranscript = matchMedia("(max-width: 900px)");

export function Conversation({ live, openList }) {
  const { id, state, items, jobs } = live;
  const base = `conversations/${encodeURIComponent(id)}`;
  const [pane, setPane] = useState(null);
  const [draft, changeDraft] = useDraft(id, state.is_saved);
  const scrolling = useFollow();
  const revision = `${state.revision}.${useReturns()}`;
  const turns = useFetched(`${base}/turns`, revision).data ?? NO_TURNS;
  const sending = useRef(null);
  const lastSent = useRef(null);

  const actions = useMemo(() => {
    /** Send one message after the other, and bring the answer into sight. */
    function say(text, attached = {}) {
      scrolling.follow();
      if (paneCoversTranscript.matches) setPane(null);
      const send = () => post(`${base}/messages`, { text, ...attached });
      sending.current = (sending.current ?? Promise.resolve()).then(send, send);
      return sending.current;
    }

    const act = (path, body) => post(`${base}/${path}`, body);
    return { say, act, setPane, changeDraft, sendDraft: () => sendDraft(say, changeDraft, lastSent) };
  }, []);
  const chat = useMemo(
    () => ({ id, base, state, turns, jobs, revision, ...actions }),
    [state, turns, jobs, revision],
  );
  useSignals(live.signals, changeDraft, sending, lastSent);
  useEscape(chat, pane);

  return html`
    <${Chat.Provider} value=${chat}>
      <main class=${pane ? `with-${pane.name}` : ""}>
        <${Header} pane=${pane?.name} openList=${openList} />
        <div class="history scrolls" ref=${scrolling.ref} tabindex="0">
          <${Transcript} items=${items} />
        </div>
        <footer>
          ${scrolling.isAway &&
          html`<${Button} class="to-end" icon="down" label=${tr("Go to the end")} onClick=${scrolling.follow} />`}
          ${state.question && html`<${Question} key=${state.question.id} question=${state.question} />`}
          ${state.menu && html`<${Menu} key=${state.menu.title} menu=${state.menu} />`}
          <${Composer} draft=${draft} />
        </footer>
        ${pane?.name === "review" && html`<${Review} pane=${pane} comments=${draft.comments} />`}
        ${pane?.name === "jobs" && html`<${Jobs} conversations=${live.conversations} />`}
      </main>
    <//>
  `;
}

/** The box is emptied at once, and gets back whatever was not taken. */
async function sendDraft(say, changeDraft, lastSent) {
  let sent;
  changeDraft((draft) => {
    sent = draft;
    return EMPTY_DRAFT;
  });
  const images = sent.pictures.map((picture) => picture.split(",")[1]);
  const comments = sent.comments.filter((comment) => comment.text.trim());
  if (!(sent.text.trim() || images.length || comments.length)) return;
  lastSent.current = { ...sent, comments: [] };
  try {
    const tookComments = await say(sent.text, { images, comments });
    if (!tookComments) changeDraft((typed) => ({ comments: [...comments, ...typed.comments] }));
  } catch (error) {
    changeDraft((typed) => joined(sent, typed));
    throw error;
  }
}

/** Counts the user's returns to the window. They may have edited a file, or undone a turn in a terminal. */
function useReturns() {
  const [count, setCount] = useState(0);
  useEffect(() => {
    const add = () => setCount((last) => last + 1);
    addEventListener("focus", add);
    return () => removeEventListener("focus", add);
  }, []);
  return count;
}

function useSignals(signals, changeDraft, sending, lastSent) {
  // A hidden tab may put off a plain effect until the draft has moved on.
  useLayoutEffect(() => {
    for (const signal of signals.filter((each) => !each.isRead)) {
      signal.isRead = true;
      if ("draft" in signal) {
        const returned = { ...EMPTY_DRAFT, text: signal.draft, pictures: signal.pictures };
        changeDraft((typed) => joined(returned, typed), { inEveryTab: true });
        focusMessage();
      }
      if (signal.failed && signal.failed === lastSent.current?.text) {
        changeDraft((typed) => joined(lastSent.current, typed));
        lastSent.current = null;
      }
      // A tab that only watches stays where it is.
      if (signal.open && sending.current) location.hash = signal.open;
      if (signal.copy && sending.current) copy(signal.copy);
    }
  }, [signals]);
}

async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    throw new Refusal(tr("The browser did not let the page use the clipboard. Copy the text by hand."));
  }
}

/** Esc, where nothing nearer has taken it: close the menu or the pane, or stop the turn. Twice, it offers to rewind. */
function useEscape({ state, act, say, setPane }, pane) {
  const pressedAt = useRef(-Infinity);
  useEffect(() => {
    function onKeyDown(event) {
      if (!isEscape(event)) return;
      const isSecond = event.timeStamp - pressedAt.current < DOUBLE_ESCAPE_MILLISECONDS;
      pressedAt.current = -Infinity;
      if (state.menu) act("menu");
      else if (pane) setPane(null);
      else if (state.busy) act("stop");
      else if (isSecond) say("/rewind");
      else pressedAt.current = event.timeStamp;
    }

    addEventListener("keydown", onKeyDown);
    return () => removeEventListener("keydown", onKeyDown);
  }, [state, pane]);
}
