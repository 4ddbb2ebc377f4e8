use v5.36;

use File::Basename qw(dirname);
use lib dirname(__FILE__) . '/../../../configs/demo/inventory';

use GraphQL::Schema;
use JSON::MaybeXS;
use Subgraph qw(psgi_app read_sdl);

my $items = [ { type => 'Book', id => 'b', title => 'Emma' }, { type => 'Film', id => 'f', minutes => 90 } ];

my $schema = GraphQL::Schema->from_doc(read_sdl(dirname(__FILE__) . '/schema.graphql'));
for my $name (qw(Item Node)) {
    $schema->name2type->{$name}{resolve_type} = sub ($item, @) { return $item->{type} };
}

psgi_app($schema, { items => $items, nodes => $items, echo => sub ($args, @) { return JSON::MaybeXS->new->encode($args) } });
