"""Writes a Rust file that compiles only while a release's public API still holds.

Usage: released_api.py RUSTDOC_JSON...  (see scripts/released-api)

It names every public path, with each function's signature, each field's type, each trait that a
type has, and a match without a wildcard on each exhaustive enum.
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

Json = Any

# Rustdoc knows an item of another crate by where it is defined, which may be a private module.
FOREIGN = [
    (r"^(core|alloc)::", "std::"),
    (r"::ops::(function|deref|drop)::", "::ops::"),
    (r"::iter::traits::\w+::", "::iter::"),
    (r"::str::traits::", "::str::"),
    (r"::io::error::", "::io::"),
    (r"::panic::unwind_safe::", "::panic::"),
    (r"::collections::btree::\w+::", "::collections::"),
    (r"^serde_core::(ser|de)::", "serde::"),
    (r"^rusqlite::(\w+::)?", "statekeep::rusqlite::"),
    (r"^serde_json::(error|value)::", "serde_json::"),
]
UNSTABLE = {"Freeze", "StructuralPartialEq", "UnsafeUnpin", "TrivialClone", "Drop"}


class Crate:
    def __init__(self, file: Path, known: dict[str, str]) -> None:
        data = json.loads(file.read_text(encoding="utf-8"))
        self.index, self.paths, self.known = data["index"], data["paths"], known
        self.items: list[tuple[str, Json]] = []
        self.reexports: list[str] = []
        self.self_type = ""
        root = self.index[str(data["root"])]
        self.walk(root["name"], root)

    def walk(self, path: str, module: Json) -> None:
        for number in module["inner"]["module"]["items"]:
            item = self.index[str(number)]
            name = item["name"]
            if use := item["inner"].get("use"):
                name, item = use["name"], self.index.get(str(use["id"]))
            if item is None:
                self.reexports.append(f"{path}::{name}")
            elif "module" in item["inner"]:
                self.walk(f"{path}::{name}", item)
            else:
                self.known.setdefault(self.defined_at(item["id"]), f"{path}::{name}")
                self.items.append((f"{path}::{name}", item))

    def defined_at(self, number: int) -> str:
        return "::".join(self.paths[str(number)]["path"])

    def path(self, path: Json) -> str:
        name = self.defined_at(path["id"])
        if name in self.known:
            return self.known[name] + self.arguments(path["args"])
        for pattern, public in FOREIGN:
            name = re.sub(pattern, public, name)
        return name + self.arguments(path["args"])

    def arguments(self, args: Json) -> str:
        if not args:
            return ""
        if call := args.get("parenthesized"):
            return f"({self.types(call['inputs'])}){self.returns(call['output'])}"
        angled = args["angle_bracketed"]
        words = [
            arg.get("lifetime") or self.type(arg["type"]) for arg in angled["args"]
        ]
        for bound in angled["constraints"]:
            words.append(
                f"{bound['name']} = {self.type(bound['binding']['equality']['type'])}"
            )
        return f"<{', '.join(words)}>" if words else ""

    def types(self, types: Json) -> str:
        return ", ".join(map(self.type, types))

    def returns(self, output: Json) -> str:
        return f" -> {self.type(output)}" if output else ""

    def bounds(self, bounds: Json) -> str:
        words = []
        for bound in bounds:
            if trait := bound.get("trait_bound"):
                maybe = "?" if trait["modifier"] == "maybe" else ""
                words.append(maybe + self.path(trait["trait"]))
            elif "outlives" in bound:
                words.append(bound["outlives"])
        return " + ".join(words)

    def type(self, outer: Json) -> str:
        ((kind, inner),) = outer.items()
        match kind:
            case "resolved_path":
                return self.path(inner)
            case "generic" | "primitive":
                return self.self_type if inner == "Self" else str(inner)
            case "tuple":
                return f"({self.types(inner)})"
            case "slice":
                return f"[{self.type(inner)}]"
            case "array":
                return f"[{self.type(inner['type'])}; {inner['len']}]"
            case "impl_trait":
                return f"impl {self.bounds(inner)}"
            case "qualified_path":
                return f"{self.type(inner['self_type'])}::{inner['name']}"
            case "borrowed_ref":
                lifetime = f"{inner['lifetime']} " if inner["lifetime"] else ""
                return f"&{lifetime}{'mut ' * inner['is_mutable']}{self.type(inner['type'])}"
        raise ValueError(f"a type of the kind {kind} is not handled")

    def parameters(self, *all_generics: Json) -> tuple[str, str]:
        """What goes between angle brackets, and the `where` clause."""
        names, rules = [], []
        for generics in all_generics:
            for parameter in generics["params"]:
                about = parameter["kind"].get("type", {})
                if not about.get("is_synthetic"):
                    names.append(parameter["name"])
                    if about.get("bounds"):
                        rules.append(
                            f"{parameter['name']}: {self.bounds(about['bounds'])}"
                        )
            for rule in (it["bound_predicate"] for it in generics["where_predicates"]):
                rules.append(
                    f"{self.type(rule['type'])}: {self.bounds(rule['bounds'])}"
                )
        names.sort(key=lambda name: not name.startswith("'"))
        return (
            f"<{', '.join(names)}>" if names else "",
            f" where {', '.join(rules)}" if rules else "",
        )

    def function(self, path: str, function: Json, *outer: Json) -> str:
        signature = function["sig"]
        names, rules = self.parameters(*outer, function["generics"])
        inputs = [
            f"a{at}: {self.type(it)}" for at, (_, it) in enumerate(signature["inputs"])
        ]
        output = self.returns(signature["output"])
        if (
            signature["inputs"]
            and signature["inputs"][0][0] == "self"
            and len(inputs) > 1
        ):
            # Only `self` lends its lifetime to the result.
            tied = re.sub(r"&(?!')", "&'s ", output).replace("'_", "'s")
            if tied != output:
                inputs[0], output = inputs[0].replace("&", "&'s ", 1), tied
                names = f"<'s, {names[1:]}" if names else "<'s>"
        call = f"{path}({', '.join(f'a{at}' for at in range(len(inputs)))})"
        return f"fn f{names}({', '.join(inputs)}){output}{rules} {{ {call} }}"

    def fields(self, numbers: Json) -> list[tuple[str, str]]:
        fields = [self.index[str(number)] for number in numbers if number is not None]
        return [(it["name"], self.type(it["inner"]["struct_field"])) for it in fields]

    def pattern(self, path: str, item: Json, kind: Json) -> str:
        """A match arm that gives each field its type."""
        shape = {} if isinstance(kind, str) else next(iter(kind.values()))
        numbers = shape if isinstance(shape, list) else shape.get("fields", [])
        is_open = "non_exhaustive" in item["attrs"] or None in numbers
        if isinstance(shape, dict) and shape.get("has_stripped_fields"):
            is_open = True
        fields = list(enumerate(self.fields(numbers)))
        names = [f"{name}: a{at}" for at, (name, _) in fields] + [".."] * is_open
        checks = " ".join(f"let _: &{it} = a{at};" for at, (_, it) in fields)
        return f"{path} {{ {', '.join(names)} }} => {{ {checks} }}"

    def data(self, path: str, item: Json, inner: Json) -> list[str]:
        names, rules = self.parameters(inner["generics"])
        self.self_type = path + names
        if "variants" in inner:
            variants = [self.index[str(number)] for number in inner["variants"]]
            arms = [
                self.pattern(
                    f"{path}::{it['name']}", it, it["inner"]["variant"]["kind"]
                )
                for it in variants
            ] + ["_ => {}"] * ("non_exhaustive" in item["attrs"])
        else:
            arms = [self.pattern(path, item, inner["kind"])]
        lines = [
            f"fn f{names}(it: &{path}{names}){rules} {{ match it {{ {' '.join(arms)} }} }}"
        ]
        traits = []
        for block in (
            self.index[str(number)]["inner"]["impl"] for number in inner["impls"]
        ):
            if block["trait"] is None:
                lines += self.members(path, block)
            elif not (
                block["blanket_impl"]
                or block["is_negative"]
                or block["generics"]["params"]
            ):
                is_own = self.type(block["for"]) == self.self_type
                name = self.path(block["trait"])
                if is_own and name.rsplit("::")[-1] not in UNSTABLE:
                    traits.append(name)
        if traits and not names:
            lines.append(f"fn f() where {path}: {' + '.join(sorted(traits))} {{}}")
        return lines

    def members(self, path: str, block: Json) -> list[str]:
        lines = []
        for member in (self.index[str(number)] for number in block["items"]):
            name, inner = f"{path}::{member['name']}", member["inner"]
            if "function" in inner:
                lines.append(self.function(name, inner["function"], block["generics"]))
            else:
                lines.append(f"fn f() {{ let _ = {name}; }}")
        return lines

    def lines(self) -> list[str]:
        lines = [f"use {path} as _;" for path in self.reexports]
        for path, item in self.items:
            ((kind, inner),) = item["inner"].items()
            if kind in ("struct", "enum"):
                lines += self.data(path, item, inner)
            elif kind == "function":
                lines.append(self.function(path, inner))
            else:
                lines.append(f"use {path} as _;")
        return lines


def main(files: list[str]) -> None:
    print("// Written by scripts/released-api. Do not edit.")
    known: dict[str, str] = {}
    for file in files:
        for line in Crate(Path(file), known).lines():
            print(f"const _: () = {{ {line} }};")


if __name__ == "__main__":
    main(sys.argv[1:])
