import { tr } from "../lib/language.js";
import { Refusal } from "../lib/server.js";
import { Button, html, useChat, useEffect, useRef } from "../lib/ui.js";

const MAX_BYTES = 20_000_000;
const TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];

function dataUrl(file) {
  if (!TYPES.includes(file.type) || file.size > MAX_BYTES) {
    throw new Refusal(tr("{name} is not a PNG, JPEG, GIF or WebP picture of up to 20 MB.", { name: file.name }));
  }
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

/** Takes pictures from its file picker, and from a paste or a drop anywhere on the page. */
export function AttachButton() {
  const { changeDraft } = useChat();
  const picker = useRef();

  async function attach(file) {
    const picture = await dataUrl(file);
    changeDraft(({ pictures }) => ({ pictures: [...pictures, picture] }));
  }

  useEffect(() => {
    // Any text on the clipboard is left for the browser to paste.
    document.onpaste = (event) => [...event.clipboardData.files].forEach(attach);
    document.ondragover = (event) => event.preventDefault();
    document.ondrop = (event) => {
      if (event.dataTransfer.files.length) event.preventDefault();
      [...event.dataTransfer.files].forEach(attach);
    };
  }, []);

  function onChange(event) {
    [...event.target.files].forEach(attach);
    event.target.value = "";
  }

  return html`
    <${Button} class="quiet" icon="attach" label=${tr("Attach a picture")} onClick=${() => picker.current.click()} />
    <input type="file" accept=${TYPES.join()} multiple hidden ref=${picker} onChange=${onChange} />
  `;
}

export function AttachedPictures({ pictures }) {
  const { changeDraft } = useChat();
  const remove = (index) => changeDraft((draft) => ({ pictures: draft.pictures.toSpliced(index, 1) }));
  return pictures.map(
    (source, index) => html`
      <${Button} class="thumbnail" label=${tr("Remove this picture")} onClick=${() => remove(index)}>
        <img src=${source} alt="" />
      <//>
    `,
  );
}
