import { isEnter } from "../lib/input.js";
import { tr } from "../lib/language.js";
import { Button, html, useAutofocus, useChat, useState } from "../lib/ui.js";

/** The choices that a slash command offers. One with options of its own opens those. */
export function Menu({ menu }) {
  const { say, act } = useChat();
  const [inner, setInner] = useState(null);
  const [query, setQuery] = useState("");
  const first = useAutofocus();
  const options = inner?.options ?? matching(menu, query);
  const choose = (option) => (option.options?.length ? setInner(option) : say(option.command));

  return html`
    <section class="card menu" aria-label=${tr("Choices")} tabindex="-1" ref=${menu.searchable ? null : first}>
      <div class="row">
        <b class="grow">${inner?.label ?? menu.title}</b>
        <${Button} class="quiet small" onClick=${() => act("menu")}>${tr("Cancel")}<//>
      </div>
      ${menu.searchable &&
      html`
        <input
          ref=${first}
          aria-label=${tr("Search")}
          placeholder=${tr("Search")}
          onInput=${(event) => setQuery(event.target.value)}
          onKeyDown=${(event) => isEnter(event) && options.length && choose(options[0])}
        />
      `}
      <div class="options">
        ${options.map(
          (option) => html`
            <${Button} key=${option.command + option.label} class="quiet" onClick=${() => choose(option)}>
              <span class="grow">${option.label}</span>
              <span class="note">${option.about}</span>
            <//>
          `,
        )}
      </div>
    </section>
  `;
}

function matching(menu, query) {
  const words = query.toLowerCase().split(/\s+/);
  const found = menu.options.filter(({ label, about }) =>
    words.every((word) => `${label} ${about}`.toLowerCase().includes(word)),
  );
  if (found.length || !menu.other || !query.trim()) return found;
  return [{ label: query.trim(), command: `${menu.other} ${query.trim()}` }];
}
