import { tr } from "../lib/language.js";
import { get } from "../lib/server.js";
import { html, useChat } from "../lib/ui.js";
import { UndoButtons } from "./undo.js";

const SINCE = "since";

/** Chooses what the review compares. */
export function Scope({ turn, since }) {
  const { base, turns, setPane } = useChat();
  const chosen = turns.find((each) => each.id === turn);
  const show = (scope) => setPane({ name: "review", ...scope });

  async function choose(event) {
    const { value } = event.target;
    show(value === SINCE ? { since: (await get(`${base}/review/ref`)) || "HEAD" } : { turn: value });
  }

  return html`
    <select aria-label=${tr("What to compare")} value=${since ? SINCE : turn} onChange=${choose}>
      <option value="">${tr("All turns")}</option>
      <option value=${SINCE}>${tr("Since a git ref")}</option>
      ${turns.map(
        ({ id, title, undone }) =>
          html`<option key=${id} value=${id}>${undone ? tr("{title} (undone)", { title }) : title}</option>`,
      )}
    </select>
    ${since &&
    html`
      <input
        class="ref"
        aria-label=${tr("Branch, tag or commit")}
        spellcheck=${false}
        defaultValue=${since}
        onChange=${(event) => show({ since: event.target.value.trim() || "HEAD" })}
      />
    `}
    ${chosen && html`<${UndoButtons} turn=${chosen} />`}
  `;
}
