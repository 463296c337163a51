// Renews the page in place. A reload would empty its forms and close its tables.
"use strict";

const everyMs = 1000 * document.currentScript.dataset.seconds;
// These outlast an error page, which has neither the forms nor the tables.
const editedForms = new Map();
const isOpen = new Map();

// Returns the elements that match, each under a key that it also has in the renewed page.
function keyed(selector) {
  const found = new Map();
  for (const element of document.querySelectorAll(selector)) {
    let key = `${element.closest("[id]")?.id} ${element.tagName}`;
    while (found.has(key)) key += "+";
    found.set(key, element);
  }
  return found;
}

function show(fresh) {
  const focused = document.activeElement;
  const { scrollX, scrollY } = window;
  const scrolled = new Map();
  keyed("section, .values").forEach((each, key) => scrolled.set(key, [each.scrollLeft, each.scrollTop]));
  keyed("details").forEach((each, key) => isOpen.set(key, each.open));
  keyed("form").forEach((form, key) => {
    const inputs = [...form.querySelectorAll("input")];
    const isEdited = inputs.some((input) => input === focused || input.value !== input.defaultValue);
    const isChosen = form.querySelector("option:checked:not([selected])");
    if (isEdited || isChosen) editedForms.set(key, form);
  });

  document.title = fresh.title;
  document.body.replaceWith(fresh.body);

  keyed("form").forEach((form, key) => editedForms.has(key) && form.replaceWith(editedForms.get(key)));
  keyed("details").forEach((each, key) => each.toggleAttribute("open", isOpen.get(key) ?? each.open));
  keyed("section, .values").forEach((each, key) => each.scrollTo(...(scrolled.get(key) ?? [0, 0])));
  focused.focus({ preventScroll: true });
  window.scrollTo(scrollX, scrollY);
}

async function refresh() {
  try {
    const address = location.origin + location.pathname + location.search;
    const answer = await fetch(address, { signal: AbortSignal.timeout(60_000) });
    const fresh = new DOMParser().parseFromString(await answer.text(), "text/html");
    if (!fresh.getElementById("unreachable")) throw new Error("a proxy has answered");
    show(fresh);
  } catch {
    document.getElementById("unreachable").hidden = false;
  }
  setTimeout(refresh, everyMs);
}

setTimeout(refresh, everyMs);
