import { tr } from "./lib/language.js";
import { Button, html, useChat } from "./lib/ui.js";

/** The area beside the transcript, or over it on a narrow screen. */
export function Pane({ name, label, tools, children }) {
  const { setPane } = useChat();
  const close = () => setPane(null);
  return html`
    <aside class=${name} aria-label=${label} tabindex="-1">
      <div class="row tools">
        ${tools}
        <${Button} class="quiet close" icon="close" label=${tr("Close")} onClick=${close} />
      </div>
      ${children}
    </aside>
  `;
}
