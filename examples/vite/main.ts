import "litelens";

const lens = document.querySelector("lite-lens")!;
lens.addEventListener("select", ({ detail }) => {
  document.querySelector("output")!.textContent = detail ? `Op ${detail.index} is ${detail.name}.` : "Select an op.";
});

const text = `%1 = "tfl.tanh"(%0) : (tensor<4xf32>) -> tensor<4xf32>`;
void lens.load(new TextEncoder().encode(text));
