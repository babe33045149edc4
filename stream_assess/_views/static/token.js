// Asks for the token, and mends a link into which one was pasted as it is.
"use strict";

function openWith(token, others) {
  const query = new URLSearchParams(others);
  query.set("token", token.trim());
  location.replace(`${location.pathname}?${query}`);
}

// A browser keeps what follows "#" to itself, and "&" would begin another parameter.
const [, before, pasted, after] =
  location.href.match(/\?(|.*?&)token=(.*?)((?:&(?:monitor|segment|model|theme)=.*)?)$/) ?? [];
if (/[&#]/.test(pasted)) {
  // These are the characters that the browser itself has escaped.
  openWith(pasted.replace(/%(22|27|3C|3E|60)/g, decodeURIComponent), before + after);
}

document.forms[0].onsubmit = (event) => {
  event.preventDefault();
  openWith(event.target.token.value, location.search);
};
