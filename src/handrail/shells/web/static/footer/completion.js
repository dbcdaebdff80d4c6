import { isComposing, isEnter } from "../lib/input.js";
import { tr } from "../lib/language.js";
import { html, useChat, useEffect, useLayoutEffect, useRef, useState } from "../lib/ui.js";

const COMPLETABLE = /^\/[\w:-]*$|[@＠][^\s@]*$/;

/** Completes `/commands` and `@files` in the text area `box`. */
export function useCompletion(box, text, setText) {
  const { act } = useChat();
  const [found, setFound] = useState({ options: [] });
  const [index, setIndex] = useState(0);
  const typed = text.slice(0, box.current?.selectionStart ?? 0);
  const isWanted = COMPLETABLE.test(typed.slice(-300));
  const options = isWanted ? found.options : [];
  const close = () => setFound({ options: [] });

  useEffect(() => {
    if (!isWanted) return close();
    let isCurrent = true;
    act("completions", typed.slice(-300)).then((options) => {
      if (!isCurrent) return;
      setFound({ typed, options });
      setIndex(0);
    }, close);
    return () => (isCurrent = false);
  }, [text]);

  function accept(option) {
    const start = [...found.typed].slice(0, -option.replaces).join("").length;
    box.current.setRangeText(`${option.text} `, start, typed.length, "end");
    setText(box.current.value);
  }

  /** Whether the key was for the list. Enter still sends what is typed out in full. */
  function takesKey(event) {
    if (!options.length || isComposing(event)) return false;
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const isUnfinished = found.typed === typed && (index > 0 || !options.some((each) => typed.endsWith(each.text)));
    if (step) setIndex((index + step + options.length) % options.length);
    else if (event.key === "Escape") close();
    else if (event.key === "Tab" || (isEnter(event) && isUnfinished)) accept(options[index]);
    else return false;
    return true;
  }

  return { options, index, accept, takesKey, close };
}

export function Completions({ options, index, accept }) {
  const list = useRef();
  useLayoutEffect(() => {
    list.current.children[index]?.scrollIntoView({ block: "nearest" });
  }, [index]);
  return html`
    <ul class="card completions" role="listbox" aria-label=${tr("Completions")} ref=${list}>
      ${options.map(
        (option, at) => html`
          <li
            id="completion-${at}"
            role="option"
            aria-selected=${at === index}
            onMouseDown=${(event) => event.preventDefault()}
            onClick=${() => accept(option)}
          >
            <code>${option.text}</code><span class="note">${option.about}</span>
          </li>
        `,
      )}
    </ul>
  `;
}
