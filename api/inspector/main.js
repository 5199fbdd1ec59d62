// Starts the inspector, and shows the page that the address names: #/<kind>/<id>/<tab>.

import { get, hasToken, Problem, setToken } from "./api.js";
import { byId, card, html, show } from "./dom.js";
import { drawLists, loadLists } from "./lists.js";
import { pageOf } from "./pages.js";

/** @param {string | null} token */
function changeToken(token) {
  setToken(token);
  location.reload();
}

function tokenForm() {
  const field = html("input", {
    id: "token",
    type: "password",
    "aria-label": "Token",
    placeholder: "Token",
    pattern: " *[!-~]+ *",
    title: "A token is printable ASCII without spaces.",
    required: true,
    autofocus: true,
  });
  /** @param {Event} event */
  function submit(event) {
    event.preventDefault();
    changeToken(field.value.trim());
  }
  const enter = html("button", { class: "primary" }, "Sign in");
  const form = card(
    "This daemon needs a token",
    html("p", { class: "quiet" }, "A read-only token will do for all but compiling and profiling."),
    hasToken() && html("p", { class: "problem", role: "alert" }, "That token was refused."),
    html("form", { class: "toolbar", submit }, field, enter),
  );
  return html("div", { class: "welcome" }, form);
}

/** @param {boolean} reloadsLists */
async function currentPage(reloadsLists) {
  const [, kind, id, tab] = location.hash.split("/");
  try {
    if (reloadsLists) {
      byId("version").textContent = (await get("v1")).version;
      await loadLists();
    }
    return await pageOf(kind, id, tab);
  } catch (error) {
    if (error instanceof Problem && error.status === 401) return tokenForm();
    throw error;
  }
}

byId("filter").addEventListener("input", drawLists);
byId("refresh").addEventListener("click", () => show(byId("page"), currentPage(true)));
byId("forget-token").addEventListener("click", () => changeToken(null));
byId("forget-token").hidden = !hasToken();
window.addEventListener("hashchange", () => {
  drawLists();
  show(byId("page"), currentPage(false));
});
show(byId("page"), currentPage(true));
