import { tr, tr_n } from "../lib/language.js";
import { useFetched } from "../lib/server.js";
import { Button, html, memo, useCallback, useChat, useLayoutEffect, useRef, useState } from "../lib/ui.js";
import { Pane } from "../pane.js";
import { File } from "./file.js";
import { Scope } from "./scope.js";
import { Tree } from "./tree.js";

/** `pane` says what is compared, a `turn` or all `since` a git ref, and may name a `file` to go to. */
export const Review = memo(({ pane, comments }) => {
  const { base, revision, sendDraft } = useChat();
  const { turn = "", since = "" } = pane;
  const query = new URLSearchParams({ turn, ref: since });
  const { data: files, error } = useFetched(`${base}/review?${query}`, revision);
  const [current, setCurrent] = useState("");
  const [isTreeOpen, setTreeOpen] = useState(false);
  const box = useRef();
  const [split, toggleSplit] = useSplit(box);
  const commentsOn = Map.groupBy(comments, (comment) => comment.path);
  const written = comments.filter((comment) => comment.text.trim()).length;

  const goTo = useCallback((path) => {
    setCurrent(path);
    setTreeOpen(false);
    box.current.querySelector(`[data-path="${CSS.escape(path)}"]`)?.scrollIntoView();
  }, []);
  useLayoutEffect(() => {
    box.current.scrollTop = 0;
    if (files && pane.file) goTo(files.find((file) => file.renamed_from === pane.file)?.path ?? pane.file);
  }, [pane, Boolean(files)]);

  const openTree = () => setTreeOpen(!isTreeOpen);
  const tools = html`
    <${Button} class="quiet open-tree" icon="files" label=${tr("Files")} onClick=${openTree} />
    <${Scope} turn=${turn} since=${since} />
    <span class="grow note total">${files?.length > 0 && tr_n("{n} file", "{n} files", files.length)}</span>
    <label><input type="checkbox" checked=${split} onChange=${toggleSplit} />${tr("Side by side")}</label>
    ${written > 0 &&
    html`<${Button} class="primary" onClick=${sendDraft}>${tr_n("Send {n} comment", "Send {n} comments", written)}<//>`}
  `;
  return html`
    <${Pane} name="review" label=${tr("Changes")} tools=${tools}>
      <div class="reviewed ${isTreeOpen ? "tree-open" : ""}">
        ${files?.length > 0 && html`<${Tree} key=${String(query)} files=${files} current=${current} goTo=${goTo} />`}
        <div class="files scrolls" ref=${box}>
          ${error && html`<p class="empty">${error}</p>`}
          ${files?.length === 0 && html`<p class="empty">${tr("No file changed.")}</p>`}
          ${files?.map(
            (file) => html`
              <${File}
                key=${file.path}
                file=${file}
                turn=${turn}
                since=${since}
                split=${split}
                comments=${commentsOn.get(file.path)}
              />
            `,
          )}
        </div>
      </div>
    <//>
  `;
});

/** Whether old and new stand side by side. Across a change, the top line in `box` stays where it is. */
function useSplit(box) {
  const [split, setSplit] = useState(localStorage.split === "true");
  const place = useRef();

  function toggle() {
    const edge = box.current.getBoundingClientRect().top;
    const cell = [...box.current.querySelectorAll("[data-line]")].find((each) => top(each) >= edge);
    place.current = cell && { file: cell.closest(".file"), line: cell.dataset.line, top: top(cell) };
    localStorage.split = !split;
    setSplit(!split);
  }

  useLayoutEffect(() => {
    const cell = place.current?.file.querySelector(`[data-line="${place.current.line}"]`);
    if (cell) box.current.scrollTop += top(cell) - place.current.top;
  }, [split]);
  return [split, toggle];
}

const top = (element) => element.getBoundingClientRect().top;
