/* What Tutti's kernels do with one element. entries.cu compiles this for the device, and the
 * simulated driver for the host. The results have the same bits as those of coll/kernels/. After a
 * change, run generate.sh. */
#ifndef GPU_KERNELS_ELEMENTS_H
#define GPU_KERNELS_ELEMENTS_H

#include "gpu/kernels/arguments.h"

#ifndef DEVICE
#define DEVICE static inline
#endif

DEVICE uint64_t load(const void *memory, uint64_t index, uint32_t width)
{
	return width == 4   ? ((const uint32_t *)memory)[index]
	       : width == 2 ? ((const uint16_t *)memory)[index]
	       : width == 8 ? ((const uint64_t *)memory)[index]
			    : ((const uint8_t *)memory)[index];
}

DEVICE void store(void *memory, uint64_t index, uint32_t width, uint64_t bits)
{
	if (width == 4)
		((uint32_t *)memory)[index] = (uint32_t)bits;
	else if (width == 2)
		((uint16_t *)memory)[index] = (uint16_t)bits;
	else if (width == 8)
		((uint64_t *)memory)[index] = bits;
	else
		((uint8_t *)memory)[index] = (uint8_t)bits;
}

union single {
	uint32_t bits;
	float value;
};

union wide {
	uint64_t bits;
	double value;
};

DEVICE float single_of(uint32_t bits)
{
	union single number = {bits};

	return number.value;
}

DEVICE uint32_t bits_of(float value)
{
	union single number;

	number.value = value;
	return number.bits;
}

DEVICE uint64_t sign_of(const struct element *element)
{
	return (uint64_t)1 << (8 * element->width - 1);
}

DEVICE uint64_t canonical(const struct element *element, uint64_t bits)
{
	uint64_t infinity = element->infinity;

	return (bits & (sign_of(element) - 1)) > infinity ? infinity | infinity >> 1 : bits;
}

/* A key is an unsigned number that has the element's order, with -0 below +0. A NaN gets the key
 * that wins the reduction. */
DEVICE uint64_t key_of(const struct element *element, uint64_t bits)
{
	uint64_t sign = sign_of(element), all = sign | (sign - 1);

	if (!element->infinity)
		return element->is_signed ? bits ^ sign : bits;
	if ((bits & (sign - 1)) > element->infinity)
		return element->op == TUTTI_MAX ? all : 0;
	return bits ^ (bits & sign ? all : sign);
}

DEVICE uint64_t float_of_key(const struct element *element, uint64_t key)
{
	uint64_t sign = sign_of(element);

	return canonical(element, key ^ (key & sign ? sign : sign | (sign - 1)));
}

DEVICE float widen(const struct element *element, uint64_t bits)
{
	uint32_t sign = (uint32_t)(bits & 0x8000) << 16, rest = (uint32_t)(bits & 0x7fff) << 13;

	if (element->type != TUTTI_F16)
		return single_of((uint32_t)(element->type == TUTTI_BF16 ? bits << 16 : bits));
	/* The product corrects the exponent's bias, and normalises a subnormal number. */
	return single_of(sign | (rest >= 0x0f800000 ? rest | 0x7f800000
						    : bits_of(single_of(rest) * 0x1p112F)));
}

/* Rounds to nearest, with ties to even. */
DEVICE uint64_t narrow(const struct element *element, float value)
{
	uint32_t bits = bits_of(value), sign = bits >> 16 & 0x8000, rest = bits & 0x7fffffff;

	if (rest > 0x7f800000)
		return element->infinity | element->infinity >> 1;
	if (element->type == TUTTI_F32)
		return bits;
	if (element->type == TUTTI_BF16)
		return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
	if (rest >= 0x477ff000)
		return sign | 0x7c00;
	if (rest < 0x38800000) /* the last bit of a sum with 0.5 is that of a subnormal F16 */
		return sign | (bits_of(single_of(rest) + 0.5F) - 0x3f000000);
	return sign | (rest - 0x38000000 + 0xfff + (rest >> 13 & 1)) >> 13;
}

DEVICE uint64_t combine_floats(const struct element *element, uint64_t left, uint64_t right)
{
	if (element->type == TUTTI_F64) {
		union wide a = {left}, b = {right};

		a.value = element->op == TUTTI_SUM ? a.value + b.value : a.value * b.value;
		return canonical(element, a.bits);
	}

	float a = widen(element, left), b = widen(element, right);
	return narrow(element, element->op == TUTTI_SUM ? a + b : a * b);
}

DEVICE uint64_t combine(const struct element *element, uint64_t left, uint64_t right)
{
	uint32_t op = element->op;

	if (op == TUTTI_MIN || op == TUTTI_MAX) {
		bool less = key_of(element, left) < key_of(element, right);
		uint64_t picked = less == (op == TUTTI_MIN) ? left : right;

		return element->infinity ? canonical(element, picked) : picked;
	}
	if (element->infinity)
		return combine_floats(element, left, right);
	return op == TUTTI_SUM       ? left + right
	       : op == TUTTI_PRODUCT ? left * right
	       : op == TUTTI_BAND    ? left & right
	       : op == TUTTI_BOR     ? left | right
				     : left ^ right;
}

/* Follows the tree of coll/order.h. Its first level pairs only as many inputs as it takes to leave
 * a power of two. */
DEVICE void reduce_element(const struct kernel_arguments *call, uint64_t index)
{
	const struct element *element = &call->element;
	uint64_t terms[KERNEL_INPUTS_MAX] = {0};
	uint32_t count = call->inputs;

	for (uint32_t i = 0; i < count; i++) {
		terms[i] = load(call->in[i], index, element->width);
		if (element->type == TUTTI_BOOL)
			terms[i] = terms[i] != 0;
	}
	while (count > 1) {
		uint32_t left = count > 4 ? 4 : count > 2 ? 2 : 1, pairs = count - left;

		for (uint32_t i = 0, from = 0; i < left; from += i++ < pairs ? 2 : 1)
			terms[i] = i < pairs ? combine(element, terms[from], terms[from + 1])
					     : terms[from];
		count = left;
	}
	store(call->out, index, element->width, terms[0]);
}

DEVICE void encode_element(const struct kernel_arguments *call, uint64_t index)
{
	const struct element *element = &call->element;

	store(call->out, index, KEY_WIDTH(element->width),
	      key_of(element, load(call->in[0], index, element->width)));
}

DEVICE void decode_element(const struct kernel_arguments *call, uint64_t index)
{
	const struct element *element = &call->element;

	store(call->out, index, element->width,
	      float_of_key(element, load(call->in[0], index, KEY_WIDTH(element->width))));
}

#endif
