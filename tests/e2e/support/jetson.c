// Stand-ins for a Jetson's GStreamer elements, under NVIDIA's names, classes and ranks.
// A decoder hangs for good on a picture 162 wide, or after 20 frames of one 164 wide. nvjpegdec always does.
#include <gst/gst.h>

typedef struct { GstBin bin; int frames; } StandIn;
typedef struct { const char *name, *class, *inside, *takes; guint rank; } Kind;

static const Kind kinds[] = {
    {"nvv4l2decoder", "Codec/Decoder/Video", "avdec_h264", "video/x-h264,stream-format=byte-stream,alignment=au", GST_RANK_PRIMARY + 11},
    {"nvjpegdec", "Codec/Decoder/Image", "jpegdec", "image/jpeg", GST_RANK_PRIMARY + 10},
    {"nvvidconv", "Filter/Converter/Video/Scaler", "videoscale ! videoconvert", "video/x-raw", GST_RANK_NONE},
};

static GstPadProbeReturn take(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
    StandIn *self = data;
    GstCaps *caps = gst_pad_get_current_caps(pad);
    GstStructure *format = gst_caps_get_structure(caps, 0);
    int width = 0;
    gst_structure_get_int(format, "width", &width);
    gboolean hangs = gst_structure_has_name(format, "image/jpeg") || width == 162 || (width == 164 && ++self->frames > 20);
    gst_caps_unref(caps);
    while (hangs) g_usleep(G_USEC_PER_SEC);
    return GST_PAD_PROBE_OK;
}

static void class_init(gpointer class, gpointer data) {
    const Kind *kind = data;
    g_type_set_qdata(G_TYPE_FROM_CLASS(class), g_quark_from_string("kind"), data);
    gst_element_class_set_static_metadata(class, kind->name, kind->class, "A stand-in", "momentd");
    gst_element_class_add_pad_template(class, gst_pad_template_new("sink", GST_PAD_SINK, GST_PAD_ALWAYS, gst_caps_from_string(kind->takes)));
    gst_element_class_add_pad_template(class, gst_pad_template_new("src", GST_PAD_SRC, GST_PAD_ALWAYS, gst_caps_from_string("video/x-raw")));
}

static void init(GTypeInstance *self, gpointer class) {
    const Kind *kind = g_type_get_qdata(G_TYPE_FROM_CLASS(class), g_quark_from_string("kind"));
    GstElement *inside = gst_parse_bin_from_description(kind->inside, TRUE, NULL);
    gst_bin_add(GST_BIN(self), inside);
    for (int n = 0; n < 2; n++) {
        const char *name = n ? "src" : "sink";
        GstPad *target = gst_element_get_static_pad(inside, name);
        GstPad *pad = gst_ghost_pad_new_from_template(name, target, gst_element_class_get_pad_template(class, name));
        if (!n && kind->rank) gst_pad_add_probe(target, GST_PAD_PROBE_TYPE_BUFFER, take, self, NULL);
        gst_element_add_pad(GST_ELEMENT(self), pad);
    }
}

static gboolean load(GstPlugin *plugin) {
    for (const Kind *kind = kinds; kind < kinds + G_N_ELEMENTS(kinds); kind++) {
        GTypeInfo info = {sizeof(GstBinClass), NULL, NULL, class_init, NULL, kind, sizeof(StandIn), 0, init};
        gst_element_register(plugin, kind->name, kind->rank, g_type_register_static(GST_TYPE_BIN, kind->name, &info, 0));
    }
    return TRUE;
}

#define PACKAGE "momentd"
GST_PLUGIN_DEFINE(GST_VERSION_MAJOR, GST_VERSION_MINOR, jetson, "Stand-ins", load, "1", "unknown", "momentd", "momentd")
