import { onEscape } from "../lib/input.js";
import { tr } from "../lib/language.js";
import { useSeen } from "../lib/scrolling.js";
import { useFetched } from "../lib/server.js";
import { Button, html, memo, useAutofocus, useChat } from "../lib/ui.js";
import { Parts, ROW_PIXELS } from "./diff.js";

const KINDS = { added: tr("New"), deleted: tr("Deleted"), renamed: tr("Renamed") };

export function Counts({ file }) {
  return html`
    ${file.is_test && html`<span class="tag warning">${tr("Test changed")}</span>`}
    ${file.added > 0 && html`<span class="counts good">+${file.added}</span>`}
    ${file.removed > 0 && html`<span class="counts bad">−${file.removed}</span>`}
  `;
}

/** One file of a review. `wanted` names it to the server: its scope, path and version. */
export const File = memo(({ file, turn, since, split, comments }) => {
  const { base, state, act, changeDraft } = useChat();
  const [ref, isSeen] = useSeen();
  const wanted = { turn, ref: since, path: file.path, version: file.version };
  const path = `${base}/review/diff?${new URLSearchParams(wanted)}`;
  const { data, error } = useFetched(isSeen && path, file); // anew with each listing, which has its version

  function takeBack(label, hunk) {
    const take = () => act("review/take-back", { ...wanted, hunk });
    return html`<${Button} class="quiet small" icon="undo" disabled=${state.busy} onClick=${take}>${label}<//>`;
  }

  const takenBack = html`<span class="tag">${tr("Taken back")}</span>`;
  const idStart = `${file.path}\n${file.version}\n`;
  const idOf = (line) => `${idStart}${line.before},${line.after}`;
  const elsewhere = (comments ?? []).filter((comment) => !comment.id.startsWith(idStart));
  const extras = {
    split: split && ["changed", "renamed"].includes(file.kind),
    hunkTools(number) {
      if (data.taken_back.includes(number)) return takenBack;
      return data.can_take_hunks && takeBack(tr("Take back hunk"), number);
    },
    comment(line, code) {
      const id = idOf(line);
      const place = { path: file.path, line: line.after ?? line.before, is_removed: line.kind === "removed" };
      changeDraft(({ comments }) => {
        const kept = comments.filter((each) => each.text.trim());
        return { comments: kept.some((each) => each.id === id) ? kept : [...kept, { id, ...place, code, text: "" }] };
      });
    },
    below(line) {
      const comment = comments?.find((each) => each.id === idOf(line));
      return comment && html`<${Comment} comment=${comment} />`;
    },
  };

  const likelyHeight = `${Math.min(file.added + file.removed + 4, 400) * ROW_PIXELS}px`;
  return html`
    <section class="file" ref=${ref} data-path=${file.path} aria-label=${file.path} tabindex="-1">
      <div class="row name">
        <code>${file.renamed_from && `${file.renamed_from} → `}${file.path}</code>
        ${KINDS[file.kind] && html`<span class="tag">${KINDS[file.kind]}</span>`}
        <${Counts} file=${file} />
        ${data?.has_changed_since && html`<span class="tag">${tr("Changed since")}</span>`}
        <span class="grow" />
        ${data?.is_taken_back && takenBack} ${data?.can_take_back && takeBack(tr("Take back file"), null)}
      </div>
      ${data?.notes.map((note) => html`<p class="file-note">${note}</p>`)}
      ${elsewhere.map((comment) => html`<${CommentElsewhere} key=${comment.id} comment=${comment} />`)}
      ${data && html`<${Parts} path=${path} first=${data} extras=${extras} />`}
      ${!data && html`<p class="file-note" style=${{ height: error ? "auto" : likelyHeight }}>${error}</p>`}
    </section>
  `;
});

/** A comment that was made on another diff of the file. It will be sent, so it must stay in reach. */
function CommentElsewhere({ comment }) {
  return html`
    <p class="file-note"><code>${comment.line}: ${comment.code}</code></p>
    <${Comment} comment=${comment} />
  `;
}

/** It is part of the draft from its first letter, so there is nothing to save. */
function Comment({ comment }) {
  const { changeDraft } = useChat();
  const field = useAutofocus(!comment.text);

  function replaceWith(...changed) {
    const replace = (each) => (each.id === comment.id ? changed : each);
    changeDraft(({ comments }) => ({ comments: comments.flatMap(replace) }));
  }

  function leave() {
    if (comment.text.trim()) field.current.closest(".file").focus({ preventScroll: true });
    else replaceWith();
  }

  return html`
    <div class="row comment" onKeyDown=${onEscape(leave)}>
      <textarea
        class="grow"
        rows="2"
        ref=${field}
        aria-label=${tr("Comment")}
        placeholder=${tr("Comment on this line")}
        value=${comment.text}
        onInput=${(event) => replaceWith({ ...comment, text: event.target.value })}
      />
      <${Button} class="quiet" icon="close" label=${tr("Delete the comment")} onClick=${() => replaceWith()} />
    </div>
  `;
}
