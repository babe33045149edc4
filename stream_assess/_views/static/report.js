// Shows the views that the report holds. Those of segments stay compressed until they are picked.
"use strict";

const { whole, segments } = JSON.parse(byId("view").textContent);
const packed = new Map(segments);
let picked;

async function show(key) {
  picked = key;
  let view = whole;
  if (key !== null) {
    const bytes = new Blob([bytesOf(packed.get(key))]).stream();
    view = await new Response(bytes.pipeThrough(new DecompressionStream("gzip"))).json();
  }
  if (key === picked) draw({ ...view, overview: whole.overview }, JSON.stringify(key));
}

function followAddress() {
  const key = new URLSearchParams(location.hash.slice(1)).get("segment");
  show(packed.has(key) ? key : null);
}

onSegment = (segment) => {
  // A notebook's frame has no address of its own.
  if (self === top) history.pushState(null, "", `#${new URLSearchParams(segment === null ? {} : { segment })}`);
  show(segment);
};
addEventListener("popstate", followAddress);
followAddress();
