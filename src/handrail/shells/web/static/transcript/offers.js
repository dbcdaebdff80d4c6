import { isEnter, onEscape } from "../lib/input.js";
import { tr } from "../lib/language.js";
import { Button, html, useAutofocus, useChat, useState } from "../lib/ui.js";

/** What would lift the last turn's obstacles, and then the way on. */
export function Offers() {
  const { offers } = useChat().state;
  if (!offers.length) return null;
  return html`
    <div class="row offers" role="group" aria-label=${tr("What you can do")} tabindex="-1">
      ${offers.map((offer) => html`<${Offer} key=${offer.text} ...${offer} />`)}
    </div>
  `;
}

/** A button that sends `text`. With an `example`, it first opens a field for the value that goes after it. */
export function Offer({ label, text, example, given = "", is_next }) {
  const { say } = useChat();
  const [isOpen, setOpen] = useState(false);
  const close = () => setOpen(false);
  if (isOpen) {
    const use = (value) => say(`${text} ${value}`).then(close);
    return html`<${Field} label=${label} example=${example} given=${given} use=${use} close=${close} />`;
  }
  const take = () => (example ? setOpen(true) : say(text));
  return html`<${Button} class="small ${is_next ? "primary" : ""}" onClick=${take}>${label}<//>`;
}

function Field({ label, example, given, use, close }) {
  const [value, setValue] = useState(given);
  const choose = () => value.trim() && use(value);
  return html`
    <input
      class="grow"
      ref=${useAutofocus()}
      aria-label=${label}
      placeholder=${example}
      value=${value}
      onInput=${(event) => setValue(event.target.value)}
      onKeyDown=${(event) => (isEnter(event) ? choose() : onEscape(close)(event))}
    />
    <${Button} class="small" onClick=${choose}>${tr("Use it")}<//>
  `;
}
