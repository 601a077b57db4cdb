// Back and Forward return to where a page was scrolled. The browser cannot do that itself, since a
// page is drawn only once its data has come.

const PAUSE_MS = 150;

let timer;
let isDrawing = false;

function remember() {
  clearTimeout(timer);
  if (!isDrawing) history.replaceState({ scroll: scrollY }, "");
}

history.scrollRestoration = "manual";
addEventListener("scroll", () => {
  clearTimeout(timer);
  timer = setTimeout(remember, PAUSE_MS);
});
// A link can be followed before the pause is over.
addEventListener("click", remember, { capture: true });

/** Call it before a page is drawn, and its result afterwards. */
export function holdScroll() {
  const wanted = history.state?.scroll ?? 0;
  isDrawing = true;
  return () => {
    isDrawing = false;
    scrollTo(0, wanted);
  };
}
