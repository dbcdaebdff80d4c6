// What was written and not yet sent. It is kept in IndexedDB, which has room for pictures.
import { useCallback, useEffect, useRef, useState } from "./ui.js";

export const EMPTY_DRAFT = { text: "", pictures: [], comments: [] };
const FIELDS = Object.keys(EMPTY_DRAFT);

function finished(request) {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

const opening = indexedDB.open("handrail");
opening.onupgradeneeded = () => opening.result.createObjectStore("drafts");
const database = finished(opening);
const otherTabs = new BroadcastChannel("drafts");

async function load(key) {
  const store = (await database).transaction("drafts").objectStore("drafts");
  const values = await Promise.all(FIELDS.map((field) => finished(store.get([key, field]))));
  return Object.fromEntries(FIELDS.map((field, index) => [field, values[index] ?? EMPTY_DRAFT[field]]));
}

async function save(key, fields) {
  const transaction = (await database).transaction("drafts", "readwrite");
  const store = transaction.objectStore("drafts");
  for (const [field, value] of Object.entries(fields)) {
    if (value.length) store.put(value, [key, field]);
    else store.delete([key, field]);
  }
  transaction.commit();
}

/** One draft in front of another. */
export function joined(first, second) {
  return {
    text: [first.text, second.text].filter(Boolean).join("\n"),
    pictures: [...first.pictures, ...second.pictures],
    comments: [...first.comments, ...second.comments],
  };
}

/**
 * The draft of a conversation, and a function that takes a function from it to its changed fields.
 * The conversation's other tabs are told of a change, unless it is one that happens `inEveryTab`.
 */
export function useDraft(id, isSaved) {
  // A conversation in which nothing was said is in no list, so its draft waits for the tab's next new one.
  const key = isSaved ? id : (sessionStorage.newDraft ??= `new-${Math.random()}`);
  const [draft, setDraft] = useState(EMPTY_DRAFT);
  const held = useRef({ key, draft, isLoaded: false }).current;

  function show(fields) {
    held.draft = { ...held.draft, ...fields };
    setDraft(held.draft);
  }

  const change = useCallback((changed, { inEveryTab } = {}) => {
    const fields = changed(held.draft);
    show(fields);
    if (!held.isLoaded) return;
    save(held.key, fields);
    if (!inEveryTab) otherTabs.postMessage({ key: held.key, fields });
  }, []);

  useEffect(() => {
    otherTabs.onmessage = ({ data }) => held.isLoaded && data.key === held.key && show(data.fields);
    load(key).then((stored) => {
      held.isLoaded = true;
      change((typed) => joined(stored, typed));
    });
  }, []);

  useEffect(() => {
    if (key === held.key) return;
    save(held.key, EMPTY_DRAFT);
    held.key = key;
    change((same) => same, { inEveryTab: true });
  }, [key]);

  return [draft, change];
}

/** A state for text that outlasts a reload, or a visit to another conversation. It is null until it is set. */
export function useKeptText(key) {
  const [text, setText] = useState(sessionStorage.getItem(key));

  function keep(next) {
    if (next === null) sessionStorage.removeItem(key);
    else sessionStorage.setItem(key, next);
    setText(next);
  }

  return [text, keep];
}
