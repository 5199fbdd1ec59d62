/* An ONNX model becomes a session. Its side files are parts of the request, and never paths. */
#include "ir/formats/onnx/import.h"

#include <string.h>
#include <strings.h>

#include "api/http/multipart.h"
#include "api/routes/handlers.h"

typedef struct Upload {
    Span content;
    const char *location; /* That it stands for, once a tensor has named it. */
    bool is_ambiguous;
} Upload;

typedef struct Uploads {
    Arena *arena;
    Map by_name;
    Map by_filename;
} Uploads;

static void add_upload(Arena *arena, Map *uploads, const char *key, Span content)
{
    Upload upload = {content, .is_ambiguous = map_get_text(uploads, key) != NULL};
    if (*key)
        map_put_text(arena, uploads, key, arena_copy(arena, &upload, sizeof upload));
}

/* Clients send a file's name without its folder. */
static Data find_side_file(void *context, const char *location)
{
    Uploads *uploads = context;
    Upload *upload = map_get_text(&uploads->by_name, location);
    upload = upload ? upload : map_get_text(&uploads->by_filename, location);
    upload = upload ? upload : map_get_text(&uploads->by_filename, basename(location));
    if (!upload)
        bail(STATUS_INVALID,
             "it is in the side file \"%s\": send both as multipart/form-data, as curl "
             "does with -F model=@MODEL -F data=@SIDE_FILE",
             location);
    if (upload->is_ambiguous || (upload->location && strcmp(upload->location, location) != 0))
        bail(STATUS_INVALID,
             "the parts do not tell \"%s\" from another side file: give each its "
             "location as its name",
             location);
    if (!upload->location)
        upload->location = arena_text(uploads->arena, location);
    return (Data){upload->content.size, upload->content.bytes};
}

static int likeness_to_model(const Part *part)
{
    const char *extension = strrchr(part->filename, '.');
    if (strcmp(part->name, "model") == 0)
        return 2;
    return extension && strcasecmp(extension, ".onnx") == 0;
}

/* Returns the model. */
static Span sort_parts(Parts parts, Uploads *uploads)
{
    if (parts.count == 0)
        bail(STATUS_UNREADABLE, "the multipart body has no parts");
    Part model = parts.items[0];
    FOR_EACH (part, parts) {
        if (likeness_to_model(&part) > likeness_to_model(&model))
            model = part;
        add_upload(uploads->arena, &uploads->by_name, part.name, part.content);
        add_upload(uploads->arena, &uploads->by_filename, part.filename, part.content);
    }
    return model.content;
}

void import_onnx(Request *request, Response *response)
{
    Uploads uploads = {&request->arena};
    Span model =
        request_is_multipart(request) ? sort_parts(body_parts(request), &uploads) : request->body;
    Texts dims = query_texts(request, "dim");
    OnnxSource source = {
        {model.size, model.bytes}, dims.items, dims.count, "?dim=", find_side_file, &uploads};
    Edit *edit = edit_begin_session(request);
    or_bail(onnx_import(edit->ir, &source, attempt_error()));
    reply_new_session(edit, response);
}
