// The API page. Its calls are real, so it opens on the chosen model, but an example changes nothing as it stands:
// its label is left to be filled in, and so is the model for any route that changes one.
import { OWN_REQUEST, call } from "./api.js";

const address = new URL(location);
address.searchParams.delete("token");
history.replaceState(null, "", address);

const [spec, models] = await Promise.all([call("openapi.json"), call("v1/models").catch(() => [])]);
const model = address.searchParams.get("model") ?? models[0] ?? "default";

for (const operation of Object.values(spec.paths).flatMap(Object.values)) {
  for (const parameter of operation.parameters ?? []) {
    const example = operation.tags.includes("Change") ? "" : model;
    if (parameter.name === "model") Object.assign(parameter, { examples: undefined, example });
  }
  const example = operation.requestBody?.content["application/json"]?.example;
  if (example?.label) example.label = "";
}

// The page's own calls carry the cookie. A terminal needs the token.
const curlWithToken = () => ({
  wrapComponents: {
    curl:
      (Curl, { React }) =>
      (properties) => {
        const headers = properties.request.get("headers").delete("X-Requested-With");
        const request = properties.request.set(
          "headers",
          headers.has("Authorization") ? headers : headers.set("Authorization", "Bearer YOUR_TOKEN"),
        );
        return React.createElement(Curl, { ...properties, request });
      },
  },
});

SwaggerUIBundle({
  spec: { ...spec, servers: [{ url: new URL(".", location).href.slice(0, -1) }] },
  dom_id: "#docs",
  validatorUrl: null,
  tryItOutEnabled: true,
  plugins: [curlWithToken],
  requestInterceptor: (request) => ({ ...request, headers: { ...request.headers, ...OWN_REQUEST } }),
});
