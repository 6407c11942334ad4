// A chart is drawn when it is first shown, since a page may hold dozens that never are.
function drawVisible() {
  for (const source of document.querySelectorAll(".chart > script")) {
    if (!source.closest("[hidden]")) {
      const target = document.createElement("div");
      source.replaceWith(target);
      vegaEmbed(target, JSON.parse(source.textContent), { mode: "vega-lite", renderer: "svg", actions: false });
    }
  }
}

function showChoice() {
  for (const part of document.querySelectorAll("[data-choice]")) {
    part.hidden = part.dataset.choice !== chooser.value;
  }
  drawVisible();
}

const chooser = document.getElementById("chooser");
chooser?.addEventListener("change", showChoice);
showChoice();
