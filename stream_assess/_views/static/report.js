// Shows the views that the report holds. Those of segments stay compressed until they are picked.
"use strict";

const { whole, segments } = JSON.parse(byId("view").textContent);
const packed = new Map(segments);
let picked;

onSegment = async (key) => {
  picked = key;
  let view = whole;
  if (key !== null) {
    const bytes = new Blob([bytesOf(packed.get(key))]).stream();
    view = await new Response(bytes.pipeThrough(new DecompressionStream("gzip"))).json();
  }
  if (key === picked) draw({ ...view, overview: whole.overview }, JSON.stringify(key));
};
onSegment(null);
