import { OWN_REQUEST } from "./api.js";

SwaggerUIBundle({
  url: "openapi.json",
  dom_id: "#docs",
  validatorUrl: null,
  tryItOutEnabled: true,
  requestInterceptor: (request) => ({ ...request, headers: { ...request.headers, ...OWN_REQUEST } }),
});
