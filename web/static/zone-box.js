// The box in which the reader chooses a time zone.

import { byId, fill, h } from "./dom.js";
import { change } from "./route.js";
import { formatterFor, zone } from "./zone.js";

const box = byId("zone");
const own = Intl.DateTimeFormat().resolvedOptions().timeZone;
const names = [...new Set(["UTC", own, ...Intl.supportedValuesOf("timeZone")])];
const drawnIn = zone();

/** A name in any case, or a part that only one name has, such as a city. */
function zoneNamed(text) {
  const wanted = text.toLowerCase().replaceAll(" ", "_");
  const whole = names.find((name) => name.toLowerCase() === wanted);
  const partial = names.filter((name) => name.toLowerCase().includes(wanted));
  if (whole || partial.length === 1) return whole ?? partial[0];
  // Browsers know more names than they list: Asia/Kolkata, say, is listed as Asia/Calcutta.
  const titled = wanted.replace(/(?<![a-z])[a-z]/g, (letter) => letter.toUpperCase());
  const areas = new Set(names.map((name) => name.split("/")[0]));
  return (titled.includes("/") ? [titled] : [...areas].map((area) => `${area}/${titled}`)).find(formatterFor);
}

function choose() {
  const text = box.value.trim();
  const tz = text && zoneNamed(text);
  if (tz) return change({ tz: tz === "UTC" ? null : tz });
  box.setCustomValidity(text && "Choose a zone from the list, such as Europe/Stockholm.");
  box.reportValidity();
}

function revert() {
  box.setCustomValidity("");
  box.value = drawnIn;
}

box.placeholder = drawnIn;
revert();
const option = (value) => h("option", { value }, value === own && "this browser's zone");
box.addEventListener("focus", () => fill(byId("zones"), names.map(option)), { once: true });
box.addEventListener("focus", () => (box.value = "")); // The browser offers only the names that fit the text.
box.addEventListener("input", () => box.setCustomValidity(""));
box.addEventListener("change", choose);
box.addEventListener("blur", revert);
box.addEventListener("keydown", (press) => {
  if (press.key !== "Escape") return;
  box.value = "";
  box.blur();
});
// Headings and charts are built once, so another zone takes a fresh page.
addEventListener("routechange", () => zone() !== drawnIn && location.reload());
