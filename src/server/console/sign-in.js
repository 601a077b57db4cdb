// The form that asks for a token.

import { token } from "./api.js";
import { el, fill } from "./dom.js";

/** `refusal` is why the last token was refused, if there was one. */
export function signInForm(refusal, done) {
  // With no name, the field cannot end up in a URL.
  const input = el("input", {
    id: "token", type: "password", required: true, autocomplete: "off",
    "aria-describedby": "token-problem", "data-start": true,
  });
  const problem = el("div", { id: "token-problem", role: "alert" });
  const complain = (text) => {
    input.setAttribute("aria-invalid", "true");
    fill(problem, el("p", { class: "note bad" }, text));
  };
  if (refusal) complain(`Sign-in failed: ${refusal}`);

  const form = el("form", { class: "card sign-in" },
    el("h1", {}, "Sign in"),
    el("p", {}, "Paste a token for the regiond API. It is kept in this tab until you sign out or close it."),
    el("label", { for: "token" }, "Token"),
    input,
    problem,
    el("button", { class: "primary" }, "Sign in"),
  );
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const value = input.value.trim().replace(/^bearer\s+/i, "");
    // A header cannot carry anything else, and fetch would report it as a network failure.
    if (!/^[ -~]+$/.test(value)) return complain("A token has only printable ASCII characters. Copy it again.");
    token.set(value);
    done();
  });
  return form;
}
