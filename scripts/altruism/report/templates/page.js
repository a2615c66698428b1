// Decodes the data that the page embeds, and connects the downloads and the explorer to it.

function decompress(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

const readJson = (id) => JSON.parse(document.getElementById(id).textContent);

// A link whose file is not embedded keeps its `href`, the file's path beside the report.
const embeddedFiles = readJson("embedded-files");
for (const link of document.querySelectorAll('a[download]:not([href^="data:"])')) {
  const content = embeddedFiles[link.getAttribute("href")];
  link.classList.toggle("external", !content);
  if (!content) continue;
  link.onclick = async (event) => {
    event.preventDefault();
    const href = URL.createObjectURL(await decompress(content).blob());
    Object.assign(document.createElement("a"), { href, download: link.download }).click();
  };
}

// A figure is a button that shows it at its full resolution, which a narrow screen needs.
for (const button of document.querySelectorAll("figure button")) {
  button.onclick = () => button.setAttribute("aria-pressed", button.ariaPressed !== "true");
}

// The navigation bar wraps on a narrow screen, and the scenarios' names stay in view below it.
new ResizeObserver(([{ target }]) => {
  document.documentElement.style.setProperty("--nav-height", `${target.offsetHeight}px`);
}).observe(document.querySelector("nav"));

const explorerRoot = document.getElementById("explorer");
if (explorerRoot) {
  decompress(readJson("explorer-data")).json().then((data) => createExplorer(explorerRoot, data));
}
