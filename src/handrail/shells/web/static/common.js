export const $ = (id) => document.getElementById(id);

// Strings among the children become text, never markup.
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function complain(text) {
  $("error").textContent = text;
  $("error").hidden = !text;
}

async function request(path, options) {
  const response = await fetch(path, options);
  if (!response.ok) throw new Error(await response.text());
  return response;
}

export const getText = async (path) => (await request(path)).text();
export const getJson = async (path) => (await request(path)).json();

export async function post(path, body = {}) {
  complain("");
  return (await request(path, { method: "POST", body: JSON.stringify(body) })).json();
}

// Safari ends a composition before it reports the key, and marks that key with 229.
export const isEnter = (event) => event.key === "Enter" && !event.isComposing && event.keyCode !== 229;

addEventListener("unhandledrejection", (event) => complain(event.reason.message));
