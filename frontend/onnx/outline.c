#include "frontend/onnx/outline.h"

#include "support/limits.h"

#include <string.h>

/* A length is padded to the five bytes that the parser allows, so that it can be filled in last. */
enum { LENGTH_BYTES = 5, MOST_NUMBER_BYTES = 10 };

typedef struct reader {
    const uint8_t *at, *end;
} reader;

typedef struct writer {
    uint8_t *bytes; /* NULL while measuring */
    size_t size, fields;
} writer;

static bool read_number(reader *in, uint64_t *number)
{
    *number = 0;
    for (int i = 0; i < MOST_NUMBER_BYTES && in->at < in->end; i++) {
        *number |= (uint64_t)(*in->at & 0x7f) << 7 * i;
        if (*in->at++ < 0x80)
            return true;
    }
    return false;
}

/* What follows a field's key, without the length if there is one. */
static bool read_value(reader *in, unsigned wire_type, reader *value)
{
    uint64_t size, ignored;
    reader ahead = *in;
    switch (wire_type) {
    case PROTOBUF_C_WIRE_TYPE_32BIT: size = 4; break;
    case PROTOBUF_C_WIRE_TYPE_64BIT: size = 8; break;
    case PROTOBUF_C_WIRE_TYPE_VARINT:
        if (!read_number(&ahead, &ignored))
            return false;
        size = (uint64_t)(ahead.at - in->at);
        break;
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
        if (!read_number(in, &size))
            return false;
        break;
    default: return false;
    }
    if (size > (uint64_t)(in->end - in->at))
        return false;
    *value = (reader){in->at, in->at + size};
    in->at = value->end;
    return true;
}

static void write_bytes(writer *out, const void *bytes, size_t size)
{
    if (out->bytes)
        memcpy(out->bytes + out->size, bytes, size);
    out->size += size;
}

static void write_number(writer *out, uint64_t number, int least_bytes)
{
    do {
        bool more = --least_bytes > 0 || number > 0x7f;
        write_bytes(out, &(uint8_t){(uint8_t)((number & 0x7f) | (more ? 0x80 : 0))}, 1);
        number >>= 7;
    } while (number || least_bytes > 0);
}

static bool outline_message(const ProtobufCMessageDescriptor *type, reader in, writer *out);

static bool outline_prefixed(const ProtobufCFieldDescriptor *field, reader value, writer *out)
{
    writer length = *out;
    out->size += LENGTH_BYTES;
    ProtobufCBinaryData place = {(size_t)(value.end - value.at), (uint8_t *)value.at};
    if (field->type == PROTOBUF_C_TYPE_BYTES && field->label != PROTOBUF_C_LABEL_REPEATED)
        write_bytes(out, &place, sizeof place);
    else if (field->type != PROTOBUF_C_TYPE_MESSAGE)
        write_bytes(out, place.data, place.len);
    else if (!outline_message(field->descriptor, value, out))
        return false;
    size_t size = out->size - length.size - LENGTH_BYTES;
    if (size > INT32_MAX)
        return false;
    write_number(&length, size, LENGTH_BYTES);
    return true;
}

/* Recurses as deep as the schema, in which no message contains itself. */
static bool outline_message(const ProtobufCMessageDescriptor *type, reader in, writer *out)
{
    while (in.at < in.end && out->fields++ <= TL_MOST_ONNX_FIELDS) {
        uint64_t key;
        reader value;
        if (!read_number(&in, &key) || key >> 3 == 0 || key > UINT32_MAX ||
            !read_value(&in, key & 7, &value))
            return false;
        const ProtobufCFieldDescriptor *field =
            protobuf_c_message_descriptor_get_field(type, (unsigned)(key >> 3));
        if (!field)
            continue;
        write_number(out, key, 1);
        if ((key & 7) != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
            write_bytes(out, value.at, (size_t)(value.end - value.at));
        else if (!outline_prefixed(field, value, out))
            return false;
    }
    return true;
}

bool tl_onnx_outline(const ProtobufCMessageDescriptor *type, const uint8_t *bytes, size_t size,
                     uint8_t *outline, size_t *outline_size, size_t *fields)
{
    writer out = {outline, 0, 0};
    bool ok = outline_message(type, (reader){bytes, bytes + size}, &out);
    *outline_size = out.size;
    *fields = out.fields;
    return ok;
}

ProtobufCBinaryData tl_onnx_place(ProtobufCBinaryData field)
{
    ProtobufCBinaryData place = {0};
    if (field.len == sizeof place)
        memcpy(&place, field.data, sizeof place);
    return place;
}
