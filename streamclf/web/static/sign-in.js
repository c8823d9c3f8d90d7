// Signing in. The page is served in place of the one that was asked for, so a reload goes there.
const [form, problem] = [document.querySelector("form"), document.querySelector(".error")];

const address = new URL(location);
if (address.searchParams.has("token")) {
  problem.textContent = "The token in that link is not valid. It may be from an earlier start of the server.";
  address.searchParams.delete("token");
  history.replaceState(null, "", address);
}

form.onsubmit = async (event) => {
  event.preventDefault();
  problem.textContent = "";
  const headers = { "X-Requested-With": "streamclf", "Content-Type": "application/json" };
  const body = JSON.stringify({ token: form.token.value.trim() });
  const response = await fetch("session", { method: "POST", headers, body }).catch(() => null);
  if (response?.ok) return location.reload();
  problem.textContent =
    response?.status === 401 ? "That is not a valid token or key." : "The server cannot check it just now. Try again.";
  form.token.select();
};
