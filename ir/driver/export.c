#include "ir/driver/export.h"

#include "ir/driver/initial.h"
#include "ir/formats/export/legalize.h"
#include "ir/passes/passes.h"
#include "ir/passes/pipeline.h"
#include "ir/passes/rewrite.h"

typedef struct Exporting {
    const Artifact *artifact;
    const ExportFormat *format;
    Isa isa;
    Deadline *deadline;
    Export *exported;
} Exporting;

static Module *compile_source(const Exporting *job)
{
    Export *exported = job->exported;
    or_bail(artifact_source(job->artifact, false, job->deadline, &exported->ir, attempt_error()));
    CompileJob request = {.ir = exported->ir,
                          .outputs = exported->ir->main->outputs,
                          .options = exported->ir->options,
                          .deadline = job->deadline};
    Compilation compilation;
    or_bail(compile_to_module(&exported->arena, &request, &compilation, attempt_error()));
    return compilation.module;
}

static void legalize(Module *module, const ExportFormat *format)
{
    int64_t built;
    do {
        built = module->node_count;
        rewrite_region(module, &module->main, legalize_expand, (void *)format);
    } while (module->node_count > built);
    rewrite_region(module, &module->main, legalize_guard, (void *)format);
    rewrite_region(module, &module->main, legalize_widen, (void *)format);
    pass_cse(module);
    pass_dce(module);
    module_verify(module, false);
}

static void read_value(void *context, const Value *value, void *into)
{
    const Exporting *job = context;
    Error *error = attempt_error();
    deadline_enforce(job->deadline);
    if (value->kind == VALUE_CONSTANT) {
        or_bail(artifact_read_data(job->artifact, value->declaration->data, into, error));
        return;
    }
    const Port *variable = artifact_find_variable(job->artifact, value->name);
    RuntimeConfig one_thread = {job->isa, 1};
    or_bail(variable_initialize(job->artifact, variable, one_thread, into, error));
}

static const bool *list_first_values(Arena *arena, Ports variables)
{
    bool *has_first_value = NEW_ARRAY(arena, bool, variables.count);
    for (int i = 0; i < variables.count; i++)
        has_first_value[i] = variable_has_initial_value(&variables.items[i]);
    return has_first_value;
}

static void write_export(void *context)
{
    const Exporting *job = context;
    Module *module = compile_source(job);
    const Value *step = module->main.inputs.items[module->input_count + module->variable_count];
    Ports variables = artifact_plan(job->artifact)->variables;
    ExportSource source = {.module = module,
                           .takes_step = count_uses(module)[step->id] > 0,
                           .has_first_value = list_first_values(module->arena, variables),
                           .read = read_value,
                           .context = context,
                           .text = job->exported->text};
    legalize(module, job->format);
    job->exported->file = job->format->write(&source);
}

Status artifact_export(const Artifact *artifact, const ExportFormat *format, Isa isa,
                       Deadline *deadline, Export *exported, Error *error)
{
    *exported = (Export){0};
    return attempt(write_export, &(Exporting){artifact, format, isa, deadline, exported}, error);
}

void export_free(Export *exported)
{
    for (int i = 0; i < EXPORT_WRITERS; i++)
        writer_free(&exported->text[i]);
    arena_free(&exported->arena);
    if (exported->ir)
        ir_free(exported->ir);
    *exported = (Export){0};
}
