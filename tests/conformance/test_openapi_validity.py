"""The OpenAPI description, judged by openapi-spec-validator and jsonschema."""

import json
import pathlib
import sys

import jsonschema
import openapi_spec_validator

sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[1] / "e2e"))

import harness  # noqa: E402


class Description(harness.DaemonTest):
    def setUp(self):
        super().setUp()
        self.description = self.client.get("/openapi.json")

    def validator(self, name):
        root = {"$ref": f"#/components/schemas/{name}", **self.description}
        return jsonschema.Draft202012Validator(root)

    def test_it_is_openapi_3_1(self):
        openapi_spec_validator.OpenAPIV31SpecValidator(self.description).validate()
        for schema in self.description["components"]["schemas"].values():
            jsonschema.Draft202012Validator.check_schema(schema)

    def test_real_documents_and_replies_fit(self):
        model, training = (
            json.loads((harness.ROOT / "docs" / "examples" / name).read_text())
            for name in ("classifier.json", "classifier-training.json")
        )
        session = self.client.session(model)
        appended = self.client.post(f"{session}/graphs/main", training)
        metadata = self.client.post(f"{session}/compile")
        artifact = f"/v1/artifacts/{metadata['id']}"
        for name, value in [
            ("Document", model),
            ("Document", training),
            ("Document", self.client.get(f"{artifact}/document")),
            ("Appended", appended),
            ("Artifact", metadata),
            ("Plan", self.client.get(f"{artifact}/plan")),
            ("OpList", self.client.get(f"{session}/graphs/main/ops")),
            ("SignatureList", self.client.get("/v1/ops")),
            ("Problem", self.client.request("POST", f"{artifact}/run").json),
        ]:
            self.validator(name).validate(value)

    def test_the_schema_and_the_daemon_refuse_the_same_mistakes(self):
        tensor = harness.declare("x", [2])
        for document in [
            {"input": []},
            {"inputs": {}},
            {"inputs": [{"name": "x", "dtype": "float32"}]},
            {"inputs": [tensor | {"shape": [-1]}]},
            {"variables": [tensor | {"init": {"kind": "xavier"}}]},
            {"variables": [tensor | {"location": {"storage": "Disk"}}]},
            {"ops": [{"inputs": []}]},
            {"options": {"replication_factor": 0}},
        ]:
            self.assertFalse(self.validator("Document").is_valid(document), document)
            self.assertEqual(self.client.request("POST", "/v1/compile", document).status, 422)
