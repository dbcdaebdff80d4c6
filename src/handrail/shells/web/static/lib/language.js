export const settings = await (await fetch("settings")).json();

function fill(text, values) {
  return text.replace(/\{(\w+)\}/g, (all, name) => values[name] ?? all);
}

export function tr(text, values = {}) {
  return fill(settings.catalog[text] ?? text, values);
}

export function tr_n(one, many, n, values = {}) {
  return fill(settings.catalog[one] ?? (n === 1 ? one : many), { n, ...values });
}
