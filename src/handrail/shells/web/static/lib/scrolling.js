import { useCallback, useEffect, useLayoutEffect, useRef, useState } from "./ui.js";

const NEAR_END_PIXELS = 30;

/** Keeps the box `ref`, which has one child, at its end until the user scrolls up or opens a part of it. */
export function useFollow() {
  const ref = useRef();
  const follows = useRef(true);
  const [isAway, setAway] = useState(false);

  useLayoutEffect(() => {
    const box = ref.current;
    let lastTop = 0;
    let opened = null;
    const isAtEnd = () => box.scrollHeight - box.scrollTop - box.clientHeight < NEAR_END_PIXELS;

    function keepUp() {
      if (follows.current) box.scrollTop = box.scrollHeight;
      else if (opened && opened.offsetHeight < box.clientHeight) opened.scrollIntoView({ block: "nearest" });
      lastTop = box.scrollTop;
      setAway(!isAtEnd());
    }

    box.onscroll = () => {
      if (box.scrollTop !== lastTop) opened = null;
      if (isAtEnd() || box.scrollTop < lastTop) follows.current = isAtEnd();
      lastTop = box.scrollTop;
      setAway(!isAtEnd());
    };
    // The browser would scroll there smoothly, and stop short as the parts on the way get their real heights.
    box.onkeydown = (event) => {
      if (event.target !== box || event.key !== "Home" || !box.scrollTop) return;
      event.preventDefault();
      follows.current = false;
      box.scrollTop = 0;
    };
    box.onclick = (event) => {
      opened = event.target.closest("details:not([open]) > summary")?.parentElement;
      if (opened) follows.current = false;
    };
    const observer = new ResizeObserver(keepUp);
    observer.observe(box);
    observer.observe(box.firstElementChild);
    return () => observer.disconnect();
  }, []);

  const follow = useCallback(() => {
    follows.current = true;
    ref.current.scrollTop = ref.current.scrollHeight;
  }, []);
  return { ref, follow, isAway };
}

/** Whether the element `ref` has come near the visible part of the box that scrolls it. */
export function useSeen() {
  const ref = useRef();
  const [isSeen, setSeen] = useState(false);
  useEffect(() => {
    const observer = new IntersectionObserver(
      (entries) => entries.some((entry) => entry.isIntersecting) && setSeen(true),
      { root: ref.current.closest(".scrolls"), rootMargin: "400px" },
    );
    observer.observe(ref.current);
    return () => observer.disconnect();
  }, []);
  return [ref, isSeen];
}
