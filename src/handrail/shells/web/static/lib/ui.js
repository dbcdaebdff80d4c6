// Preact with htm. A value in a template is always text; only `Markup` takes HTML.
import htm from "../vendor/htm.js";
import { useContext, useEffect, useLayoutEffect, useRef, useState } from "../vendor/hooks.js";
import { Component, createContext, h } from "../vendor/preact.js";

export * from "../vendor/hooks.js";
export { render } from "../vendor/preact.js";
export const html = htm.bind(h);

/** The open conversation: its state and turns, and the ways to act in it. */
export const Chat = createContext();
export const useChat = () => useContext(Chat);

/** A ref for the element that takes the focus when its view appears. */
export function useAutofocus(isWanted = true) {
  const ref = useRef();
  useLayoutEffect(() => {
    if (isWanted) ref.current?.focus({ preventScroll: true });
  }, []);
  return ref;
}

/** A number that goes up at this interval. With no interval it stands still. */
export function useTicks(milliseconds) {
  const [ticks, setTicks] = useState(0);
  useEffect(() => {
    if (!milliseconds) return;
    const timer = setInterval(() => setTicks((last) => last + 1), milliseconds);
    return () => clearInterval(timer);
  }, [milliseconds]);
  return ticks;
}

/** A view that is drawn again only when one of its properties is another object. */
export function memo(View) {
  return class extends Component {
    shouldComponentUpdate(next) {
      return Object.keys(next).some((name) => next[name] !== this.props[name]);
    }

    render(props) {
      return h(View, props);
    }
  };
}

/** HTML from the server, which has escaped all the text in it. */
export function Markup({ tag = "div", source, ...props }) {
  return h(tag, { ...props, dangerouslySetInnerHTML: { __html: source } });
}

export function Lines({ lines }) {
  return lines.map((line) => html`<${Markup} class="line ${line.tone}" source=${line.html} />`);
}

/** A button that cannot be pressed again until its action is over. Unlike `disabled`, that keeps the focus. */
export function Button({ onClick, disabled, icon, label, children, ...props }) {
  const [isActing, setActing] = useState(false);
  const isOff = Boolean(disabled || isActing);

  async function act(event) {
    if (isOff) return;
    setActing(true);
    try {
      await onClick(event);
    } finally {
      setActing(false);
    }
  }

  return html`
    <button type="button" aria-disabled=${isOff} aria-label=${label} title=${label} onClick=${act} ...${props}>
      ${icon && html`<${Icon} name=${icon} />`}${children}
    </button>
  `;
}

/** A `details` whose content is made only while it is open. */
export function Fold({ summary, children, ...props }) {
  const [isOpen, setOpen] = useState(false);
  return html`
    <details ...${props} onToggle=${(event) => setOpen(event.target.open)}>
      <summary>${summary}</summary>
      ${isOpen && children}
    </details>
  `;
}

const ICONS = {
  attach: "M13 7.5 8 12.5a3.2 3.2 0 0 1-4.5-4.5l5-5a2.1 2.1 0 0 1 3 3l-5 5a1 1 0 0 1-1.5-1.5L9.5 5",
  branch: "M4.5 2v8.5a1.8 1.8 0 1 0 .01 0M11.5 5.6a1.8 1.8 0 1 0-.01 0c0 3-4 2.4-7 3.4",
  close: "M4 4l8 8M12 4l-8 8",
  down: "M8 3v10M4 9l4 4 4-4",
  files: "M3 3h10M6 8h7M6 13h7M3 3v10",
  menu: "M2.5 4h11M2.5 8h11M2.5 12h11",
  plus: "M8 3v10M3 8h10",
  undo: "M6 3 3 6l3 3M3 6h6.5a3.5 3.5 0 0 1 0 7H7",
};

export function Icon({ name }) {
  return html`<svg viewBox="0 0 16 16" aria-hidden="true"><path d=${ICONS[name]} /></svg>`;
}
