#include "cli/late_symbols.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/io.h"
#include "base/mem.h"
#include "format/keys.h"
#include "model/scan.h"
#include "record/symbolizer.h"

/* Gives NULL unless the file at the module's path is the very build that ran. */
static struct err *find_image(const struct model *model, int64_t id, struct image_set *set,
			      struct image **image_out)
{
	const struct module_row *module = model_module(model, id);
	if (module->kind != MODULE_ELF)
		return NULL;
	struct image *image = NULL;
	TRY(image_find(set, getpid(),
		       &(struct image_identity){ .path = model_text(model, module->path) },
		       &image));
	if (image->kind == MODULE_ELF &&
	    strcmp(image->build_id, model_text(model, module->build_id)) == 0 &&
	    image->size_bytes == module->size_bytes && image->modified_ns == module->modified_ns)
		*image_out = image;
	return NULL;
}

static struct err *request(struct model *model, struct image *const *images,
			   struct symbolizer *symbolizer)
{
	for (uint32_t id = 1; id <= model_count(model, TABLE_FRAMES); id++) {
		const struct frame_row *frame = model_frame(model, id);
		if (images[frame->module] && !model->was_looked_up.items[id])
			symbolizer_request(symbolizer, images[frame->module], frame->address,
					   false);
	}
	/* Which code is listed depends on all the samples. */
	AUTO(scan_deinit) struct scan scan = scan_all(model, TABLE_SAMPLES);
	for (const struct sample_row *sample; (sample = scan_next(&scan));) {
		const struct frame_row *frame =
			model_frame(model, model_stack(model, sample->stack)->frame);
		if (images[frame->module])
			symbolizer_request(symbolizer, images[frame->module], frame->address, true);
	}
	return TAKE(scan.err);
}

struct err *late_symbols_find(struct model *model, int *fd_out)
{
	if (!model_count(model, TABLE_FRAMES))
		return NULL;
	AUTO(image_set_deinit) struct image_set set = { 0 };
	AUTO(mem_release)
	struct image **images = mem_alloc(model_count(model, TABLE_MODULES) + 1, sizeof(void *));
	if (!images)
		return err_no_memory();
	for (uint32_t id = 1; id <= model_count(model, TABLE_MODULES); id++)
		TRY(find_image(model, id, &set, &images[id]));

	AUTO(fd_release) int fd = memfd_create("symbols", MFD_CLOEXEC);
	if (fd < 0)
		return err_os(errno, "cannot keep symbols in memory");
	struct sink *sink = NULL;
	TRY(sink_open(fcntl(fd, F_DUPFD_CLOEXEC, 0), "symbols in memory", &sink));
	struct symbolizer *symbolizer = NULL;
	struct symbolizer_options options = { .is_thorough = true,
					      .without_source =
						      model_fact(model, FACT_NO_SOURCE) != NULL };
	struct err *err = symbolizer_start(sink, &options, &symbolizer);
	if (!err)
		err = request(model, images, symbolizer);
	symbolizer_finish(symbolizer);
	/* Under a limit on file sizes the supplement is cut short, and is still worth reading. */
	err_free(sink_close(sink));
	TRY(err);
	*fd_out = fd;
	fd = -1;
	return NULL;
}
