// Shows the page that the address names.

import { ApiError, get, token } from "./api.js";
import { el, fill, plain } from "./dom.js";
import { advanceTimes } from "./format.js";
import { showHolds } from "./holds.js";
import { showAllIdentities } from "./identities.js";
import { showPlan } from "./plan.js";
import { showRegion } from "./region.js";
import { showRegions } from "./regions.js";
import { currentRoute } from "./route.js";
import { holdScroll } from "./scroll.js";
import { showServices } from "./services.js";
import { signInForm } from "./sign-in.js";
import { showUsage } from "./usage.js";
import { failureText, failureTitle, loading } from "./widgets.js";

const [main, skip, refresh, signOut] = ["main", "skip", "refresh", "sign-out"].map((id) =>
  document.getElementById(id),
);

const focusContent = () => (main.querySelector("[data-start]") ?? main).focus({ preventScroll: true });

const PAGES = {
  regions: showRegions,
  plan: showPlan,
  holds: showHolds,
  identities: showAllIdentities,
  usage: showUsage,
  services: showServices,
};

let visit;

async function render({ moveFocus }) {
  // A slow reply must not draw over a later page.
  visit?.abort();
  visit = new AbortController();
  const { signal } = visit;
  const restoreScroll = holdScroll();
  main.setAttribute("aria-busy", "true");

  function show(title, ...content) {
    document.title = plain(`${title} · regiond`);
    fill(main, content).removeAttribute("aria-busy");
    refresh.hidden = false;
    signOut.hidden = !token.get();
    if (moveFocus) focusContent();
  }

  function fail(error) {
    if (signal.aborted) return;
    if (error.status !== 401) {
      const heading = el("h1", { tabindex: -1, "data-start": true }, failureTitle(error));
      const home = location.hash.length > 2 && el("a", { href: "#/" }, "All regions");
      return show(failureTitle(error), el("div", { class: "card state" }, heading, failureText(error), home));
    }
    const refusal = token.get() && error.message;
    token.forget();
    show("Sign in", signInForm(refusal, () => render({ moveFocus: true })));
    refresh.hidden = true;
    focusContent();
  }

  try {
    const route = currentRoute();
    if (!route) throw new ApiError(404, "the console has no such page");
    const page = { signal, show, fail, caller: await get(["caller"], signal) };
    await (route.region ? showRegion : PAGES[route.page])(route, page);
  } catch (error) {
    fail(error);
  }
  if (!signal.aborted) restoreScroll();
}

// Following the link would replace the route in the address.
skip.addEventListener("click", (event) => {
  event.preventDefault();
  focusContent();
});
refresh.addEventListener("click", () => render({ moveFocus: false }));
signOut.addEventListener("click", () => {
  token.forget();
  fill(main, loading());
  render({ moveFocus: true });
});
// `hashchange` comes later, and until then the old page's timers could write to the new history entry.
addEventListener("popstate", () => render({ moveFocus: true }));
setInterval(advanceTimes, 1000);

fill(main, loading());
render({ moveFocus: false });
