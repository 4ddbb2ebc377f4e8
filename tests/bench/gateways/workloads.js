// The workloads. $tag differs in every request and is passed to a field in every subgraph fetch, so no
// two client requests can share a fetch; it never changes an answer.
import { classifiedsGraph } from './graphs/classifieds.js';
import { helpdeskGraph } from './graphs/helpdesk.js';
import { mediaGraph } from './graphs/media.js';
import { newsGraph } from './graphs/news.js';
import { BLOCK_SELECTION, pageGraph } from './graphs/pages.js';
import { sensorGraph } from './graphs/sensors.js';
import { shopGraph } from './graphs/shop.js';
import { travelGraph } from './graphs/travel.js';
import { TAG } from './template.js';

const USAGE_SELECTION = 'views(tag: $tag) likes shares rating trending region lastSeenAt referrer';

const wide = (count) => ({
  graph: () => sensorGraph(count),
  connections: 4,
  operation: `
    query Wide($tag: String) {
      sensors(tag: $tag) { id name active labels unit(tag: $tag) mean readings remark(tag: $tag) visits faults }
    }`,
});

const blocks = (count) => ({
  graph: () => pageGraph(count),
  connections: 4,
  operation: `
    query Blocks($tag: String) {
      page(tag: $tag) { id title updatedAt blocks { __typename ${BLOCK_SELECTION} } }
    }`,
});

const plain = {
  heavy: {
    graph: shopGraph,
    connections: 50,
    operation: `
      query Heavy($tag: String) {
        users {
          ...Person
          reviews(tag: $tag) { ...Opinion product { ...Item reviews(tag: $tag) { ...Opinion author {
            ...Person
            reviews(tag: $tag) { ...Opinion product { ...Item } }
          } } } }
        }
        topProducts {
          ...Item
          reviews(tag: $tag) { ...Opinion author {
            ...Person
            reviews(tag: $tag) { ...Opinion product { ...Item } }
          } }
        }
      }
      fragment Person on User { id username name(tag: $tag) }
      fragment Opinion on Review { id body }
      fragment Item on Product { inStock(tag: $tag) name(tag: $tag) price shippingEstimate upc weight }`,
  },

  small: {
    graph: shopGraph,
    connections: 50,
    operation: 'query Small($tag: String) { me { id name(tag: $tag) reviews(tag: $tag) { id } } }',
  },

  single: {
    graph: newsGraph,
    connections: 50,
    operation: `
      query Single($tag: String) {
        articles(tag: $tag) { id title summary publishedAt views score pinned topics writer { id name } }
      }`,
  },

  wide: wide(1000),
  wide10k: wide(10_000),

  list10k: {
    graph: () => mediaGraph(10_000),
    connections: 2,
    operation: `
      query List($tag: String) {
        assets(tag: $tag) {
          __typename id title owner createdAt bytes listed licence
          ... on Photo { width height ${USAGE_SELECTION} prints embeds }
          ... on Clip { seconds codec ${USAGE_SELECTION} plays completion }
        }
      }`,
  },

  // Twenty optional fields give 2^20 operations that select different fields, while each subgraph has
  // only five of them and so sees few distinct requests. None of them adds or removes a fetch.
  cold: {
    graph: travelGraph,
    connections: 16,
    operation: `
      query Cold($tag: String) {
        trips(first: 2, tag: $tag) {
          id title «startsAt» «endsAt» «notes»
          total(tag: $tag) «paid» «currency» «dueAt»
          traveller { ...Contact «country» «points» «member» }
          legs {
            __typename
            ... on Flight { code «seat» }
            ... on Stay { nights «guests» hotel { ...Lodging } }
          }
        }
      }
      fragment Contact on Person { id name(tag: $tag) «email» «phone» }
      fragment Lodging on Hotel {
        id name(tag: $tag) «city» «street» «stars» «rooms» «pool»
        tax(tag: $tag) deposit(tag: $tag) «refundable» «prepaid»
        host { ...Contact }
      }`,
  },

  blocks: blocks(2000),
  blocks20k: blocks(20_000),

  perl: {
    graph: () => classifiedsGraph(200),
    connections: 16,
    operation: `
      query Listings($tag: String) {
        listings(tag: $tag) {
          id title price currency condition postedAt views featured photo { url width height }
          seller {
            id name(tag: $tag) about homepage rating verified
            trade { name listingCount(tag: $tag) path restricted }
          }
        }
      }`,
  },

  // The tag in the search string makes every text new, and the replay server blanks it whether it comes
  // as a literal or as a variable. The optional parts give 64 sets of literals, each with its own answer,
  // so a gateway that reuses another request's literals is caught. All have the same number of entities.
  inline: {
    graph: helpdeskGraph,
    connections: 16,
    operation: `
      query Inline($tag: String) {
        queue(id: "4«1»«7»", tag: $tag) {
          id name
          tickets(search: "«late »«refund »order ${TAG}", first: 5) {
            id subject status priority openedAt replies
            customer {
              id name(tag: $tag) email locale
              company {
                id name(tag: $tag) plan seats
                invoice(id: "invoice-2«0»«9»") { id total paid }
              }
            }
          }
        }
      }`,
  },
};

export const workloads = {
  ...plain,
  // The one workload whose requests are all equal, as the public benchmark's are.
  shared: { ...plain.heavy, isShared: true },
  production: { ...plain.heavy, isProduction: true },
  'production-single': { ...plain.single, isProduction: true },

  // Small queries at a fixed rate, so that a stall shows in every one that it meets, beside large answers.
  mixed: {
    graph: plain.list10k.graph,
    isProduction: true,
    connections: 100,
    rate: 1000,
    operation: 'query Featured($tag: String) { featured(tag: $tag) { id title ... on Photo { views(tag: $tag) } ... on Clip { views(tag: $tag) } } }',
    beside: { connections: 2, rate: 4, operation: plain.list10k.operation },
  },
};
