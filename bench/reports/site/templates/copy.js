// A button copies its own `data-text`, which is JSON, or else the command beside it.
for (const button of navigator.clipboard ? document.querySelectorAll("button.copy") : []) {
  const label = button.textContent;
  button.hidden = false;
  button.addEventListener("click", async () => {
    const { text } = button.dataset;
    const copied = text ? JSON.parse(text) : button.parentElement.querySelector("pre").textContent;
    button.textContent = await navigator.clipboard.writeText(copied).then(
      () => "Copied",
      () => "Your browser refused",
    );
    setTimeout(() => (button.textContent = label), 2000);
  });
}
