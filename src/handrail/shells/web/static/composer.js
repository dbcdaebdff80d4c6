import { $, complain, element, isEnter } from "./common.js";

const MAX_PICTURE_BYTES = 5_000_000;

export function setUpComposer(send) {
  const box = $("message");
  box.value = sessionStorage.draft ?? "";
  box.oninput = () => (sessionStorage.draft = box.value);

  let sending = false;
  async function submit() {
    const images = [...$("pictures").querySelectorAll("img")].map((image) => image.src.split(",")[1]);
    const text = box.value;
    if (sending || !(text.trim() || images.length)) return;
    sending = true;
    await send(text, images).finally(() => (sending = false));
    sessionStorage.draft = box.value = box.value.replace(text, "");
    $("pictures").replaceChildren();
  }

  $("send").onclick = submit;
  box.onkeydown = (event) => {
    if (isEnter(event) && !event.shiftKey) {
      event.preventDefault();
      submit();
    }
  };
  addEventListener("paste", (event) => attach(event, event.clipboardData.files));
  addEventListener("drop", (event) => attach(event, event.dataTransfer.files));
  addEventListener("dragover", (event) => event.preventDefault());
}

export function prependDraft(text) {
  const box = $("message");
  sessionStorage.draft = box.value = [text, box.value].filter(Boolean).join("\n");
  box.focus();
}

function attach(event, files) {
  for (const file of files) {
    event.preventDefault();
    if (!file.type.startsWith("image/") || file.size > MAX_PICTURE_BYTES) {
      complain(`${file.name} is not a picture of up to 5 MB.`);
      continue;
    }
    const reader = new FileReader();
    reader.onload = () => {
      const picture = element("img", { src: reader.result, alt: "Remove this picture" });
      const button = element("button", { title: "Remove", onclick: () => button.remove() }, picture);
      $("pictures").append(button);
    };
    reader.readAsDataURL(file);
  }
}
