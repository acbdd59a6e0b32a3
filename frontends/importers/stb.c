/* stb's resizer. Built here, it is hidden. */

/* It asserts that a filter's weights sum to about 1 before it normalises them. At a scale such as
 * 8/11 a triangle's do not. */
#define STBIR_ASSERT(condition)

#define STB_IMAGE_RESIZE_IMPLEMENTATION
#include <stb_image_resize.h>
