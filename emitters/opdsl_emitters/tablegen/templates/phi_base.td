// The dialects, types and attributes that the kernel files use. @BANNER@

#ifndef PHI_BASE
#define PHI_BASE

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class PHI_DialectBase<string dialectName, string dialectSummary> : Dialect {
  let name = dialectName;
  let summary = dialectSummary;
  let cppNamespace = "::infrt::phi";
  // Gives MLIR 15 the getX() accessors of later versions, which ignore this field.
  int emitAccessorPrefix = 1;
}

def PHI_Dialect : PHI_DialectBase<"phi", "The types that the kernels of all targets share"> {
  let useDefaultTypePrinterParser = 1;
  let extraClassDeclaration = "template <typename ConcreteOp> struct OnlyReads {};";
}

def PHI_OnlyReads : NativeOpTrait<"OnlyReads"> {
  let cppNamespace = "::infrt::phi::PHIDialect";
}

// For an op that only computes new tensors from its inputs. MLIR's Pure would take tensors for values,
// but other ops change them in place. So the op reads memory, and a result that could be changed later
// counts as an allocation, which MLIR never merges with another.
def PHI_Pure : TraitList<[PHI_OnlyReads, MemoryEffectsOpInterface]>;

class PHI_Kernel<Dialect dialect, string mnemonic, list<Trait> given> : Op<dialect, mnemonic, given> {
  let extraClassDeclaration = !if(!empty(!filter(trait, given, !eq(trait, PHI_Pure))), "", [{
    void getEffects(::llvm::SmallVectorImpl<::mlir::MemoryEffects::EffectInstance> &effects) {
      effects.emplace_back(::mlir::MemoryEffects::Read::get());
      for (::mlir::OpOperand &use : getOperation()->getUses())
        if (!use.getOwner()->hasTrait<::infrt::phi::PHIDialect::OnlyReads>())
          for (::mlir::OpResult result : getOperation()->getOpResults())
            effects.emplace_back(::mlir::MemoryEffects::Allocate::get(), result);
    }
  }]);
}

def Context : TypeDef<PHI_Dialect, "Context"> {
  let mnemonic = "context";
  let summary = "device context";
}

// C++ that refuses a parameter of a type unless it is one of `words`.
class PHI_Require<string parameter, list<string> words> {
  string check = "if (" # !interleave(!foreach(word, words, parameter # " != \"" # word # "\""), " && ") # ")\n"
      # "  return emitError() << \"unknown " # parameter # " '\" << " # parameter
      # " << \"'; expected one of " # !interleave(words, ", ") # "\";\n";
}

defvar PHI_Targets = [
    @TARGETS@];
defvar PHI_Precisions = [
    @PRECISIONS@];
defvar PHI_Layouts = [
    @LAYOUTS@];

def PHI_DenseTensor : TypeDef<PHI_Dialect, "DenseTensor"> {
  let mnemonic = "dense_tensor";
  let summary = "tensor of a target, precision and layout";
  let parameters = (ins
    StringRefParameter<"target">:$target,
    StringRefParameter<"precision">:$precision,
    StringRefParameter<"layout">:$layout
  );
  let assemblyFormat = "`<` $target `,` $precision `,` $layout `>`";
  let genVerifyDecl = 1;
  let extraClassDefinition = [{
    ::mlir::LogicalResult $cppClass::verify(::llvm::function_ref<::mlir::InFlightDiagnostic()> emitError,
        ::llvm::StringRef target, ::llvm::StringRef precision, ::llvm::StringRef layout) {
  }] # PHI_Require<"target", PHI_Targets>.check # PHI_Require<"precision", PHI_Precisions>.check
     # PHI_Require<"layout", PHI_Layouts>.check # "return ::mlir::success();\n}";
}

// ANY and UNDEFINED leave a part open. MLIR 15 and 22 share no spelling of a cast, hence the pointer.
class PHI_TensorHas<string part, string value> : CPred<
  !if(!or(!eq(value, "ANY"), !eq(value, "UNDEFINED")), "true",
      "::infrt::phi::DenseTensorType::getFromOpaquePointer($_self.getAsOpaquePointer()).get"
      # part # "() == \"" # value # "\"")>;

class DenseTensor<string target, string precision, string layout> : Type<
  And<[PHI_DenseTensor.predicate, PHI_TensorHas<"Target", target>, PHI_TensorHas<"Precision", precision>,
       PHI_TensorHas<"Layout", layout>]>,
  "dense_tensor<" # target # ", " # precision # ", " # layout # ">", "::infrt::phi::DenseTensorType">;

@EACH@
def @DEF@ : PHI_DialectBase<"@NAME@", "The @TARGET@ kernels"> {
  let dependentDialects = ["::infrt::phi::PHIDialect"];
}
class PDT@TARGET@_Kernel<string mnemonic, list<Trait> traits = []>
    : PHI_Kernel<@DEF@, mnemonic, traits>;

@END@
#endif  // PHI_BASE
