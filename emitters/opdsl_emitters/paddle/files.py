"""The interface of the operants, its phi implementation, and the manager that picks one by mode."""

import functools

from attrs import frozen

from opdsl.api import CodeWriter, Context, c_comment
from opdsl_emitters.paddle.bodies import kernel_files, runs_own_body, with_own_body
from opdsl_emitters.paddle.layout import INCLUDE, LIB, define, forwarded, namespaces, start_file
from opdsl_emitters.paddle.methods import API, Method
from opdsl_emitters.paddle.release import own_namespace
from opdsl_emitters.paddle.selection import op_methods, with_overloads
from opdsl_emitters.paddle.tensor_api import tensor_api

_MODES = ("eager", "static", "phi")
_VALUE_HEADERS = {"IntArray": "paddle/phi/common/int_array.h", "Scalar": "paddle/phi/common/scalar.h"}
_STANDARD_HEADERS = {"limits": "numeric_limits", "string": "string", "tuple": "tuple", "vector": "vector"}
_WHY_OWN_NAMESPACE = """\
These methods are not those of the released Paddle 3.3. The inline namespace keeps these classes
apart from Paddle's classes of the same names, so that no call can go through the wrong table."""


@frozen
class _Interface:
    """What differs between Paddle's versions."""

    tensor: str
    macros: str
    errors: str
    error_headers: tuple[str, ...]
    declare_flag: str
    export: str


_INTERFACES = {
    "3.3": _Interface(
        tensor="paddle::Tensor",
        macros="paddle/common/macros.h",
        errors="common::errors",
        error_headers=("paddle/common/enforce.h", "paddle/common/errors.h", "paddle/common/flags.h"),
        declare_flag="COMMON_DECLARE_string",
        export="PADDLE_API ",
    ),
    "2023-02": _Interface(
        tensor="paddle::experimental::Tensor",
        macros="paddle/phi/core/macros.h",
        errors="phi::errors",
        error_headers=("gflags/gflags.h", "paddle/phi/core/enforce.h", "paddle/phi/core/errors.h"),
        declare_flag="DECLARE_string",
        export="",
    ),
}


def emit(context: Context) -> None:
    methods = _with_own_bodies(context, op_methods(context))
    version = context.options["interface"]
    namespace = None
    if version == "3.3":
        methods = with_overloads(methods)
        namespace = own_namespace(methods)
        context.write(f"{LIB}/tensor_api.cc", tensor_api(context, methods))
    elif context.options["members"]:
        context.report.error(
            None, "bad-option", f"the interface {version} has no tensor_api.cc for `members`"
        )
    files = _Files(_INTERFACES[version], methods, namespace)
    context.write(f"{INCLUDE}/operants_base.h", files.base_header())
    context.write(f"{INCLUDE}/tensor_operants.h", files.phi_header())
    context.write(f"{LIB}/tensor_operants.cc", files.phi_source())
    context.write(f"{INCLUDE}/operants_manager.h", files.manager_header())
    context.write(f"{LIB}/operants_manager.cc", files.manager_source())


def _with_own_bodies(context: Context, methods: list[Method]) -> list[Method]:
    """Writes the kernels that they need. An op that those cannot serve has been reported, and is left out."""
    own = {method.op.name: method.op for method in methods if method.op and runs_own_body(method.op)}
    if context.options["interface"] != "3.3":
        for op in own.values():
            message = f"with this interface, phi mode calls Paddle's `{op.name}` and not this body"
            context.report.warning(
                op.span, "unsupported", message, f'write `@paddle(name = "{op.name}")` to say so'
            )
        return methods
    served, files = kernel_files(context, list(own.values()))
    for path, text in files.items() if served else ():
        context.write(f"{LIB}/{path}", text)
    numbers = {op.name: number for number, op in enumerate(served)}
    return [
        with_own_body(method, method.op, numbers[method.op.name])
        if method.op and method.op.name in own
        else method
        for method in methods
        if not method.op or method.op.name not in own.keys() - numbers.keys()
    ]


@frozen
class _Files:
    interface: _Interface
    methods: list[Method]
    namespace: str | None

    @functools.cached_property
    def spellings(self) -> str:
        """Every type and default, to tell which headers they need."""
        return " ".join(f"{m.signature} {[a.default for a in m.arguments]}" for m in self.methods)

    def base_header(self) -> str:
        text = self.spellings
        file = start_file(
            f"{INCLUDE}/tensor.h",
            *(header for name, header in _VALUE_HEADERS.items() if name in text),
            *["paddle/utils/optional.h"] * ("paddle::optional" in text),
            standard=[header for header, name in _STANDARD_HEADERS.items() if f"std::{name}" in text],
            is_header=True,
        )
        if self.namespace:
            file.line("", *c_comment(_WHY_OWN_NAMESPACE))
        with namespaces(file, self.methods, "paddle", "operants", inline=self.namespace) as code:
            code.line(*self.aliases(), "")
            with code.block("class TensorOperantsBase {\n public:", "};"):
                code.line("virtual ~TensorOperantsBase() = default;")
                self.declare(code, "virtual ", " = 0", documented=True)
        return file.text()

    def phi_header(self) -> str:
        file = self.start_derived_header()
        with namespaces(file, self.methods, "paddle", "operants", inline=self.namespace) as code:
            code.line("// Computes each op with its own kernels, or else with Paddle's C++ API.")
            with code.block("class PhiTensorOperants : public TensorOperantsBase {\n private:", ""):
                code.line("DISABLE_COPY_AND_ASSIGN(PhiTensorOperants);")
            with code.block(" public:", "};"):
                code.line("PhiTensorOperants() = default;")
                self.declare(code, self.interface.export)
        return file.text()

    def phi_source(self) -> str:
        headers = sorted({"api.h", *(method.api_header for method in self.methods)})
        glue = [f"{LIB}/paddle_call.h"] * any(method.phi_value for method in self.methods)
        file = start_file(*(f"{INCLUDE}/{header}" for header in ["tensor_operants.h", *headers]), *glue)
        with namespaces(file, self.methods, "paddle", "operants", inline=self.namespace) as code:
            for method in self.methods:
                define(
                    code,
                    f"{method.returns} PhiTensorOperants::{method.name}",
                    method.arguments,
                    method.phi_value or method.phi_call,
                    setup=method.phi_setup,
                )
        return file.text()

    def manager_header(self) -> str:
        file = self.start_derived_header("memory")
        with namespaces(file, self.methods, "paddle", inline=self.namespace) as code:
            code.line(*self.aliases())
            code.line("using TensorOperantsBase = paddle::operants::TensorOperantsBase;", "")
            code.line("// Hands each call to the operants of the mode that FLAGS_tensor_operants_mode names.")
            code.line("// It throws if the flag, or the pointer for that mode, is not set.")
            with code.block("class OperantsManager {\n private:", ""):
                code.line("OperantsManager() = default;", "DISABLE_COPY_AND_ASSIGN(OperantsManager);")
            with code.block(" public:", ""):
                code.line(
                    *(f"std::unique_ptr<TensorOperantsBase> {mode}_operants{{nullptr}};" for mode in _MODES)
                )
            with code.block(" public:", "};"):
                code.line(f"{self.interface.export}static OperantsManager& Instance();")
                self.declare(code, self.interface.export)
        return file.text()

    def manager_source(self) -> str:
        file = start_file(f"{INCLUDE}/operants_manager.h", *self.interface.error_headers)
        file.line("", f"{self.interface.declare_flag}(tensor_operants_mode);")
        with namespaces(file, self.methods, "paddle", inline=self.namespace) as code:
            if self.methods:
                self.define_choice(code)
            with code.block("OperantsManager& OperantsManager::Instance() {"):
                code.line("static OperantsManager manager;", "return manager;")
            for method in self.methods:
                call = f"CurrentOperants(*this).{method.name}({forwarded(method.arguments)})"
                define(code, f"{method.returns} OperantsManager::{method.name}", method.arguments, call)
        return file.text()

    def define_choice(self, code: CodeWriter) -> None:
        errors = self.interface.errors
        with code.block("static TensorOperantsBase& CurrentOperants(const OperantsManager& manager) {"):
            code.line("const std::string& mode = FLAGS_tensor_operants_mode;")
            code.line("TensorOperantsBase* chosen = nullptr;")
            for index, mode in enumerate(_MODES):
                with code.block(f'{"} else " * (index > 0)}if (mode == "{mode}") {{', None):
                    code.line(f"chosen = manager.{mode}_operants.get();")
            with code.block("} else {"), code.block(f"PADDLE_THROW({errors}::Unimplemented(", None):
                code.line(
                    "  \"FLAGS_tensor_operants_mode is '%s': set it to eager, static or phi.\", mode));"
                )
            with (
                code.block("if (chosen == nullptr) {"),
                code.block(f"PADDLE_THROW({errors}::Unavailable(", None),
            ):
                code.line('  "OperantsManager::%s_operants is not initialized.", mode));')
            code.line("return *chosen;")
        code.blank()

    def aliases(self) -> list[str]:
        values = [f"using {name} = {API}::{name};" for name in _VALUE_HEADERS if name in self.spellings]
        return [f"using Tensor = {self.interface.tensor};", *values]

    def start_derived_header(self, *standard: str) -> CodeWriter:
        includes = (f"{INCLUDE}/operants_base.h", f"{INCLUDE}/tensor.h", self.interface.macros)
        return start_file(*includes, standard=standard, is_header=True)

    def declare(self, code: CodeWriter, before: str, after: str = "", *, documented: bool = False) -> None:
        for method in self.methods:
            code.line("", *c_comment(method.doc if documented else ""))
            arguments = (argument.declared(with_default=True) for argument in method.arguments)
            code.call(f"{before}{method.returns} {method.name}(", arguments, f"){after};")
